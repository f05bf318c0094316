use sprag_service::Routes;

pub fn routes() -> Routes {
    Routes::default()
}
