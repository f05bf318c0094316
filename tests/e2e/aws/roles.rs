//! What the template's roles allow. Resources go by the template's own words, such as `${Table.Arn}`.

use serde_json::Value;

use super::{logical, template};

const VAULT: &str =
    "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:sprag/${Name}/";

pub struct Roles(Value);

/// A secret's ARN ends in six random characters.
pub fn secret(name: &str) -> String {
    format!("{VAULT}{name}-AbCdEf")
}

impl Roles {
    pub fn read() -> Self {
        Self(template()["Resources"].take())
    }

    pub fn allow(&self, function: &str, action: &str, resource: &str) -> bool {
        let properties = |name: &Value| &self.0[name.as_str().unwrap()]["Properties"];
        let role = properties(&properties(&logical(function).into())["Role"]["Fn::GetAtt"][0]);
        let policies = role["ManagedPolicyArns"].as_array().unwrap().iter();
        let statements = policies
            .flat_map(|one| properties(&one["Ref"])["PolicyDocument"]["Statement"].as_array())
            .flatten();
        let mut allowing = statements.filter(|statement| {
            statement["Effect"] == "Allow"
                && statement["Action"].as_array().unwrap().contains(&action.into())
        });
        allowing.any(|statement| {
            let pattern = self.spell(&statement["Resource"]);
            pattern
                .strip_suffix('*')
                .map_or(pattern == resource, |start| resource.starts_with(start))
        })
    }

    fn spell(&self, resource: &Value) -> String {
        let (function, argument) = resource.as_object().unwrap().iter().next().unwrap();
        match (function.as_str(), argument) {
            ("Fn::Sub", Value::String(text)) => text.clone(),
            ("Fn::GetAtt", parts) => format!("${{{}.Arn}}", parts[0].as_str().unwrap()),
            ("Ref", Value::String(own)) => {
                let name = self.0[own]["Properties"]["Name"]["Fn::Sub"].as_str().unwrap();
                secret(name.strip_prefix("sprag/${Name}/").unwrap())
            }
            _ => panic!("what resource is {resource}?"),
        }
    }
}

#[test]
fn each_secret_can_be_read_by_the_functions_that_need_it_and_no_other() {
    let (roles, functions) = (Roles::read(), super::function_names());
    for (name, readers) in [
        ("SPRAG_SIGNING_KEY", "start pick poll gate-answer report manage wake live console"),
        ("SPRAG_TOKEN", "start poll gate-answer report manage live console"),
        ("SPRAG_KUBECONFIG", "start pick gate-answer report manage wake console"),
        ("SPRAG_GITHUB_KEY", "report wake"),
        ("SPRAG_GITHUB_WEBHOOK_SECRET", "github-webhook"),
        ("SPRAG_SECRET_NPM", "wake"),
    ] {
        let may = |one: &&String| roles.allow(one, "secretsmanager:GetSecretValue", &secret(name));
        assert_eq!(functions.iter().filter(may).cloned().collect::<Vec<_>>().join(" "), readers);
    }
    assert!(!functions.iter().any(|one| roles.allow(one, "dynamodb:Scan", "${Table.Arn}")));
    assert!(!roles.allow("poll", "dynamodb:PutItem", "${Table.Arn}"));
}
