//! The template, and the functions as AWS calls them.
