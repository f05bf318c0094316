//! The `live` function. Both of API Gateway's APIs invoke it.

#![recursion_limit = "256"]

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda_http::Error> {
    sprag_aws::serve_with_sockets(sprag_live::routes(), sprag_live::socket_event).await
}
