//! The `start` function.

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_http::Error> {
    sprag_aws::serve(sprag_start::routes()).await
}
