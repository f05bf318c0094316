//! The `console` function.

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_http::Error> {
    sprag_aws::serve(sprag_console::routes()).await
}
