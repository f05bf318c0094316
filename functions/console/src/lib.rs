//! The web pages.

use sprag_service::Routes;

/// This function's routes.
pub fn routes() -> Routes {
    Routes::default()
}
