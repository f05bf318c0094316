//! The table's shape.

use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, KeySchemaElement, KeyType, Projection,
    ProjectionType,
    ScalarAttributeType::{N, S},
};

use crate::{
    Error,
    dynamo::{Dynamo, failed_to},
    indexes::INDEXES,
};

impl Dynamo {
    pub(crate) async fn create_table(&self) -> Result<(), Error> {
        const COMPLETE: &str = "every required field is set";
        let keys = |partition: &str, sort: &str| {
            let element = |name: &str, role| {
                KeySchemaElement::builder()
                    .attribute_name(name)
                    .key_type(role)
                    .build()
                    .expect(COMPLETE)
            };
            Some(vec![element(partition, KeyType::Hash), element(sort, KeyType::Range)])
        };
        let mut request = self
            .client
            .create_table()
            .table_name(&self.table)
            .billing_mode(BillingMode::PayPerRequest)
            .set_key_schema(keys("pk", "sk"));
        for (name, kind) in
            [("pk", S), ("sk", S), ("shard", S), ("due_at", N), ("started", S), ("waiting", S)]
        {
            let attribute =
                AttributeDefinition::builder().attribute_name(name).attribute_type(kind);
            request = request.attribute_definitions(attribute.build().expect(COMPLETE));
        }
        for index in INDEXES {
            // Little more than keys, so that an ordinary step writes to no index.
            let included = Some(index.includes.iter().map(ToString::to_string).collect::<Vec<_>>())
                .filter(|names| !names.is_empty());
            let kind =
                if included.is_some() { ProjectionType::Include } else { ProjectionType::KeysOnly };
            let projection = Projection::builder()
                .projection_type(kind)
                .set_non_key_attributes(included)
                .build();
            let built = GlobalSecondaryIndex::builder()
                .index_name(index.name)
                .set_key_schema(keys("shard", index.key));
            request = request
                .global_secondary_indexes(built.projection(projection).build().expect(COMPLETE));
        }
        match request.send().await {
            Err(error)
                if !error
                    .as_service_error()
                    .is_some_and(|error| error.is_resource_in_use_exception()) =>
            {
                Err(failed_to("create the table")(error))
            }
            _ => Ok(()),
        }
    }
}
