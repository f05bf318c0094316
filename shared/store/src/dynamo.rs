//! The calls to DynamoDB.

use aws_sdk_dynamodb::{
    Client,
    error::{DisplayErrorContext, ProvideErrorMetadata},
};
use futures::{FutureExt, future::BoxFuture};

use crate::{
    Error, Saved,
    item::{number, text},
    transport::{Attributes, Page, Query, Range, Transport},
};

pub(crate) struct Dynamo {
    pub client: Client,
    pub table: String,
}

pub(crate) fn failed_to<E: std::error::Error>(action: &'static str) -> impl FnOnce(E) -> Error {
    move |error| Error::Unavailable { action, cause: DisplayErrorContext(error).to_string() }
}

fn saved<T, E: ProvideErrorMetadata + std::error::Error>(
    action: &'static str,
    result: Result<T, E>,
) -> Result<Saved, Error> {
    match result {
        Ok(_) => Ok(Saved::Yes),
        Err(error) if error.code() == Some("ConditionalCheckFailedException") => Ok(Saved::Raced),
        Err(error) => Err(failed_to(action)(error)),
    }
}

fn condition(expected: Option<u64>) -> (Option<String>, Option<Attributes>) {
    match expected {
        None => (None, None),
        Some(0) => (Some("attribute_not_exists(pk)".into()), None),
        Some(seq) => (Some("seq = :seq".into()), Some([(":seq".into(), number(seq))].into())),
    }
}

impl Transport for Dynamo {
    fn get(&self, key: Attributes) -> BoxFuture<'_, Result<Option<Attributes>, Error>> {
        let request =
            self.client.get_item().table_name(&self.table).set_key(Some(key)).consistent_read(true);
        request.send().map(|found| Ok(found.map_err(failed_to("read an item"))?.item)).boxed()
    }

    fn put(&self, item: Attributes, expected: Option<u64>) -> BoxFuture<'_, Result<Saved, Error>> {
        let ((condition, values), request) = (
            condition(expected),
            self.client.put_item().table_name(&self.table).set_item(Some(item)),
        );
        let request =
            request.set_condition_expression(condition).set_expression_attribute_values(values);
        request.send().map(|result| saved("write an item", result)).boxed()
    }

    fn delete(
        &self,
        key: Attributes,
        expected: Option<u64>,
    ) -> BoxFuture<'_, Result<Saved, Error>> {
        let ((condition, values), request) = (
            condition(expected),
            self.client.delete_item().table_name(&self.table).set_key(Some(key)),
        );
        let request =
            request.set_condition_expression(condition).set_expression_attribute_values(values);
        request.send().map(|result| saved("delete an item", result)).boxed()
    }

    fn query<'a>(
        &'a self,
        query: &'a Query,
        after: Option<Attributes>,
        limit: usize,
    ) -> BoxFuture<'a, Result<Page, Error>> {
        let (partition, sort) = query.index.map_or(("pk", "sk"), |(_, key)| ("shard", key));
        let (range, bounds) = match query.range.clone() {
            Range::Between(low, high) => (
                "BETWEEN :low AND :high",
                vec![(":low".to_owned(), low), (":high".to_owned(), high)],
            ),
            Range::Above(low) => ("> :low", vec![(":low".to_owned(), low)]),
            Range::Below(high) => ("< :high", vec![(":high".to_owned(), high)]),
        };
        let names = [("partition", partition), ("sort", sort)]
            .into_iter()
            .chain(query.filter.iter().map(|(name, _)| (*name, *name)));
        let values = query
            .filter
            .iter()
            .map(|(name, value)| (*name, value))
            .chain([("partition", &query.partition)]);
        let filter = query
            .filter
            .iter()
            .map(|(name, _)| format!("#{name} = :{name}"))
            .reduce(|all, one| all + " AND " + &one);
        let request = self
            .client
            .query()
            .table_name(&self.table)
            .set_index_name(query.index.map(|(name, _)| name.to_owned()))
            .key_condition_expression(format!("#partition = :partition AND #sort {range}"))
            .set_filter_expression(filter)
            .set_expression_attribute_names(Some(
                names.map(|(alias, name)| (format!("#{alias}"), name.to_owned())).collect(),
            ))
            .set_expression_attribute_values(Some(
                values
                    .map(|(name, value)| (format!(":{name}"), text(value)))
                    .chain(bounds)
                    .collect(),
            ))
            .scan_index_forward(!query.backwards)
            .consistent_read(query.index.is_none())
            .limit(limit as i32)
            .set_exclusive_start_key(after);
        let page = request.send().map(|page| page.map_err(failed_to("query the table")));
        page.map(|page| page.map(|page| (page.items.unwrap_or_default(), page.last_evaluated_key)))
            .boxed()
    }
}
