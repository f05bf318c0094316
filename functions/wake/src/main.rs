//! The `wake` function.

use sprag_aws::{Function, Holds};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_runtime::Error> {
    let function = Function::from_env()?;
    function.run(Holds::SigningKey, async |event| sprag_wake::handle(&function, event).await).await
}
