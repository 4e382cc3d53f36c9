use crate::config::{Engine, Profiles};

/// The wire and base URL of a built-in profile with these variables.
fn address(name: &str, variables: &str) -> String {
    let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
    let mut resolved = Profiles::default().resolve(&name.into()).unwrap();
    resolved.profile.for_api.key_command = vec!["true".into()];
    let Engine::Api(provider) = resolved.engine else {
        panic!("{name} is not an API");
    };
    match provider.address(&resolved.profile, &pairs.collect()) {
        Ok(address) => format!("{} {}", address.wire, address.base_url),
        Err(failure) => failure.message,
    }
}

#[test]
fn the_makers_variables_give_the_makers_addresses() {
    for (name, variables, expected) in [
        ("openai", "", "responses https://api.openai.com/v1"),
        (
            "openai",
            "OPENAI_BASE_URL=https://eu.api.openai.com/v1",
            "responses https://eu.api.openai.com/v1",
        ),
        (
            "openai",
            "OPENAI_BASE_URL=https://a.openai.azure.com/openai/v1",
            "chat https://a.openai.azure.com/openai/v1",
        ),
        (
            "openai",
            "OPENAI_BASE_URL=https://a.example/v1",
            "plain-chat https://a.example/v1",
        ),
        (
            "openrouter",
            "",
            "openrouter-chat https://openrouter.ai/api/v1",
        ),
        ("azure", "", "there is no address in AZURE_OPENAI_ENDPOINT"),
        (
            "azure",
            "AZURE_OPENAI_ENDPOINT=https://a.openai.azure.com/",
            "responses https://a.openai.azure.com/openai/v1",
        ),
        (
            "bedrock",
            "AWS_DEFAULT_REGION=eu-west-1",
            "bedrock-anthropic https://bedrock-runtime.eu-west-1.amazonaws.com/anthropic",
        ),
        (
            "bedrock:anthropic.claude-opus-5",
            "AWS_DEFAULT_REGION=eu-west-1",
            "bedrock-anthropic https://bedrock-mantle.eu-west-1.api.aws/anthropic",
        ),
        (
            "bedrock",
            "AWS_REGION=a/b",
            "the region in AWS_REGION or AWS_DEFAULT_REGION holds a character that no region has",
        ),
        (
            "vertex",
            "GOOGLE_CLOUD_PROJECT=p GOOGLE_API_KEY=k",
            "vertex-gemini https://aiplatform.googleapis.com/v1beta1/projects/p/locations/global",
        ),
        (
            "vertex",
            "GOOGLE_CLOUD_PROJECT=p GOOGLE_CLOUD_LOCATION=eu",
            "vertex-gemini https://aiplatform.eu.rep.googleapis.com/v1beta1/projects/p/locations/eu",
        ),
        (
            "vertex",
            "GOOGLE_API_KEY=k",
            "vertex-gemini https://aiplatform.googleapis.com/v1beta1",
        ),
        (
            "vertex-claude",
            "ANTHROPIC_VERTEX_PROJECT_ID=p CLOUD_ML_REGION=us-east5",
            "vertex-anthropic https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5",
        ),
    ] {
        assert_eq!(address(name, variables), expected);
    }
}

#[test]
fn a_bedrock_key_goes_in_the_header_that_its_host_documents() {
    for (name, header) in [
        ("bedrock", Some("x-api-key")),
        ("bedrock:anthropic.claude-opus-5", None),
    ] {
        let resolved = Profiles::default().resolve(&name.into()).unwrap();
        let Engine::Api(provider) = resolved.engine else {
            panic!("{name} is not an API");
        };
        let env = [
            ("AWS_REGION", "us-east-1"),
            ("AWS_BEARER_TOKEN_BEDROCK", "k"),
        ];
        let address = provider.address(&resolved.profile, &env.into_iter().collect());
        assert_eq!(address.unwrap().login.unwrap().header.as_deref(), header);
    }
}
