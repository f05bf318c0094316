//! What a model's tokens cost.

use sprag_protocol::{
    model::Model,
    usage::{Price, Prices},
};

/// The deployment's price for a model, else its list price. A dated name has its model's.
pub(super) fn price(model: &Model, own: &Prices) -> Option<Price> {
    let name = format!("{}/{}", model.provider, model.name);
    let is = |known: &str| {
        let date = name.strip_prefix(known).map(|rest| rest.replace('-', ""));
        date.is_some_and(|date| {
            name == known
                || (date.len() == 8
                    && date.starts_with("20")
                    && name[known.len()..].starts_with('-'))
        })
    };
    let listed = || {
        let mut rows = include_str!("prices.txt").lines().filter_map(|line| line.split_once(' '));
        let mut figures =
            rows.find(|(known, _)| is(known))?.1.split(' ').map(|figure| figure.parse().ok());
        let mut next = || figures.next().flatten();
        Some(Price { input: next()?, output: next()?, cache_read: next(), cache_write: next() })
    };
    own.iter().rfind(|(known, _)| is(known)).map(|(_, price)| *price).or_else(listed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_is_for_its_own_model_and_that_models_dated_names() {
        let dear = Price { input: 1e6, output: 0.0, cache_read: None, cache_write: None };
        let own = Prices::from([("openai/gpt-5".to_owned(), dear)]);
        let input = |name| price(&Model::parse(name).unwrap(), &own).map(|price| price.input);
        let names = [
            "openai/gpt-5",
            "openai/gpt-5-2025-08-07",
            "openai/gpt-5-mini",
            "anthropic/claude-haiku-4-5-20251001",
            "openai/gpt-5-other",
        ];
        assert_eq!(names.map(input), [Some(1e6), Some(1e6), Some(0.25), Some(1.0), None]);
    }
}
