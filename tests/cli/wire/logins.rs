//! The clouds' logins, with made-up credentials. Each service that hands out keys is a stand-in.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use yori_code::testing::{StandIn, respond};

use crate::support::*;

const ROLE: &str = "arn:aws:iam::1:role/reviewer";
const PRINT_KEYS: &str =
    r#"echo '{"Version": 1, "AccessKeyId": "PRINTED", "SecretAccessKey": "made-up-secret"}'"#;

struct Cloud {
    world: World,
    model: Model,
    issuer: StandIn,
}

/// What each cloud's services answer. A token or a key's id tells which service made it.
fn issue(request: &Request) -> (u16, String) {
    let path = request.path.split('?').next().unwrap();
    let keys = |id: &str| json!({"AccessKeyId": id, "SecretAccessKey": "made-up-secret", "Token": "made-up-session"});
    let token = |name: &str| json!({"access_token": name}).to_string();
    let has = |name, value| request.header(name) == Some(value);
    let has_session = has("x-aws-ec2-metadata-token", "session");
    let answer = match path {
        "/sts" => "<R xmlns='x'><Credentials><AccessKeyId>ASSUMED</AccessKeyId><SecretAccessKey>\
                   made-up-secret</SecretAccessKey><SessionToken>s</SessionToken></Credentials></R>"
            .into(),
        "/container" if has("authorization", "pod-token") => keys("CONTAINER").to_string(),
        "/latest/api/token" => "session".into(),
        "/latest/meta-data/iam/security-credentials/" if has_session => "web".into(),
        "/latest/meta-data/iam/security-credentials/web" if has_session => keys("EC2").to_string(),
        "/computeMetadata/v1/instance/service-accounts/default/token"
            if has("metadata-flavor", "Google") =>
        {
            token("from-compute")
        }
        "/oauth" => token("from-oauth"),
        "/subject" if has("authorization", "Bearer job") => json!({"value": "jwt"}).to_string(),
        "/impersonate" if has("authorization", "Bearer from-oauth") => {
            json!({"accessToken": "impersonated"}).to_string()
        }
        "/tenant/oauth2/v2.0/token" => token("from-entra"),
        "/identity" if has("x-identity-header", "made-up-header") => token("from-app-service"),
        "/metadata/identity/oauth2/token" if has("metadata", "true") => token("from-machine"),
        _ => return (400, format!("refused: {}", request.body)),
    };
    (200, answer)
}

impl Cloud {
    /// A machine with none of the clouds' programs, and no identity of its own.
    fn new() -> Cloud {
        let mut world = World::new();
        let model = world.script(vec![say("Done.")]);
        let issuer = StandIn::start(|request, stream| {
            let (status, body) = issue(request);
            respond(stream, status, "application/json", &body)
        });
        let issuer = issuer.unwrap();
        world.set("PATH", world.outside("bin").display());
        let nothing = format!("{}/nothing", issuer.url());
        for (name, value) in [
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", nothing.as_str()),
            ("GCE_METADATA_HOST", nothing.trim_start_matches("http://")),
            ("AZURE_POD_IDENTITY_AUTHORITY_HOST", &nothing),
            ("AZURE_AUTHORITY_HOST", &issuer.url()),
            ("AWS_ENDPOINT_URL_STS", &format!("{}/sts", issuer.url())),
            ("GOOGLE_CLOUD_PROJECT", "shop"),
        ] {
            world.set(name, value);
        }
        Cloud {
            world,
            model,
            issuer,
        }
    }

    /// Sets `NAME=value` words, in which `ISSUER` and `HOME` stand for those two places.
    fn set(&mut self, words: &str) {
        for (name, value) in words.split(' ').filter_map(|word| word.split_once('=')) {
            self.world.set(name, self.filled(value));
        }
    }

    fn filled(&self, text: &str) -> String {
        let text = text.replace("ISSUER", &self.issuer.url());
        text.replace("HOME", &self.world.env["HOME"])
    }

    fn write(&self, path: &str, text: impl ToString) {
        let text = self.filled(&text.to_string());
        self.world.write(&format!("../home/{path}"), text);
    }

    /// The request that the model gets on this backend.
    #[track_caller]
    fn request(&self, backend: &str) -> Request {
        assert_ok(&self.run(backend));
        self.model.requests().pop().unwrap()
    }

    #[track_caller]
    fn authorisation(&self, backend: &str) -> String {
        self.request(backend)
            .header("authorization")
            .unwrap()
            .into()
    }

    fn run(&self, backend: &str) -> Value {
        self.world
            .envelope(&format!("probe why --backend {backend}"))
    }

    fn last_form(&self) -> String {
        self.issuer.requests().pop().unwrap().body.to_string()
    }
}

fn with_aws_files() -> Cloud {
    let cloud = Cloud::new();
    cloud.write(
        ".aws/config",
        format!(
            "[default]\nregion = eu-west-1\n\
             [profile work]\nregion = ap-south-1\n\
             [profile role]\nregion = eu-west-1\nrole_arn = {ROLE}\nsource_profile = work\n\
             [profile process]\nregion = eu-west-1\ncredential_process = vault 'for me'\n\
             [profile sso]\nregion = eu-west-1\nsso_session = company\n\
             [profile circle]\nregion = eu-west-1\nrole_arn = {ROLE}\nsource_profile = circle\n"
        ),
    );
    cloud.write(
        ".aws/credentials",
        "[work]\naws_access_key_id = STORED\naws_secret_access_key = made-up-secret\n",
    );
    cloud.write("token", "pod-token\n");
    cloud
        .world
        .program("vault", &format!("[ \"$1\" = 'for me' ] && {PRINT_KEYS}"));
    cloud
}

#[test]
fn bedrock_signs_with_each_login_that_awss_sdks_find() {
    for (variables, id, region) in [
        (
            "AWS_ACCESS_KEY_ID=GIVEN AWS_SECRET_ACCESS_KEY=s AWS_PROFILE=work AWS_REGION=us-east-1",
            "GIVEN",
            "us-east-1",
        ),
        ("AWS_PROFILE=work", "STORED", "ap-south-1"),
        ("AWS_PROFILE=role", "ASSUMED", "eu-west-1"),
        ("AWS_PROFILE=process", "PRINTED", "eu-west-1"),
        (
            "AWS_ROLE_ARN=arn AWS_WEB_IDENTITY_TOKEN_FILE=HOME/token",
            "ASSUMED",
            "eu-west-1",
        ),
        (
            "AWS_CONTAINER_CREDENTIALS_FULL_URI=ISSUER/container \
             AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=HOME/token",
            "CONTAINER",
            "eu-west-1",
        ),
        (
            "AWS_EC2_METADATA_SERVICE_ENDPOINT=ISSUER",
            "EC2",
            "eu-west-1",
        ),
    ] {
        let mut cloud = with_aws_files();
        cloud.set(variables);
        let signed = cloud.authorisation("bedrock");
        assert_has(&signed, &format!("AWS4-HMAC-SHA256 Credential={id}/"));
        assert_has(&signed, &format!("/{region}/bedrock/aws4_request"));
    }
}

#[test]
fn an_sso_profile_goes_through_the_aws_program() {
    let mut cloud = with_aws_files();
    cloud.set("AWS_PROFILE=sso");
    assert_ends(&cloud.run("bedrock"), "refused", "install AWS CLI 2");
    cloud
        .world
        .program("aws", "echo the session has expired >&2; exit 1");
    assert_ends(&cloud.run("bedrock"), "refused", "the session has expired");
    let asked = "[ \"$AWS_PROFILE $2\" = 'sso export-credentials' ]";
    cloud
        .world
        .program("aws", &format!("{asked} && {PRINT_KEYS}"));
    assert_has(&cloud.authorisation("bedrock"), "Credential=PRINTED/");
}

#[test]
fn a_faulty_aws_profile_is_named_and_no_other_identity_is_taken() {
    let mut cloud = with_aws_files();
    cloud.set("AWS_EC2_METADATA_SERVICE_ENDPOINT=ISSUER AWS_REGION=us-east-1");
    for (profile, fault) in [("wrok", "does not exist"), ("circle", "no credentials")] {
        cloud.world.set("AWS_PROFILE", profile);
        assert_ends(&cloud.run("bedrock"), "refused", fault);
    }
    cloud.set("AWS_PROFILE=work AWS_CONFIG_FILE=HOME");
    assert_ends(&cloud.run("bedrock"), "refused", "cannot read");
    assert!(cloud.issuer.requests().is_empty() && cloud.model.requests().is_empty());
}

#[test]
fn expired_credentials_are_fetched_again_and_never_shown() {
    let mut cloud = with_aws_files();
    cloud.set("AWS_EC2_METADATA_SERVICE_ENDPOINT=ISSUER");
    let tries = AtomicUsize::new(0);
    cloud.model = cloud
        .world
        .model(move |request| match tries.fetch_add(1, SeqCst) {
            1 => say("Done.").into(),
            _ => Answer::Status(
                403,
                json!({"message": format!("expired: {:?}", request.headers)}),
            ),
        });
    assert_ok(&cloud.run("bedrock"));
    assert_eq!(cloud.issuer.requests().len(), 2 * 3);
    let refused = cloud.run("bedrock");
    assert_ends(&refused, "error", "this machine's role may lack a right");
    assert_lacks(&refused, "made-up-session");
}

#[test]
fn a_profile_with_its_own_key_setting_sends_no_clouds_login() {
    let mut cloud = with_aws_files();
    cloud.set("AWS_PROFILE=work GATEWAY_KEY=the-gateways-key ANTHROPIC_CUSTOM_HEADERS=x-a:b");
    cloud
        .world
        .config("backends.bedrock.key_env = ['GATEWAY_KEY']");
    let request = cloud.request("bedrock");
    assert_eq!(
        request.header("authorization"),
        Some("Bearer the-gateways-key")
    );
    assert_eq!(request.header("x-a"), None);
    cloud.set("GATEWAY_KEY=");
    assert_ends(&cloud.run("bedrock"), "refused", "set GATEWAY_KEY");
}

fn google_user() -> Value {
    json!({
        "type": "authorized_user", "client_id": "c", "client_secret": "made-up-secret",
        "refresh_token": "made-up-refresh", "token_uri": "ISSUER/oauth", "quota_project_id": "billed",
    })
}

#[test]
fn vertex_takes_the_token_and_the_project_from_gclouds_file() {
    let mut cloud = Cloud::new();
    cloud.set("GOOGLE_CLOUD_PROJECT=");
    let file = ".config/gcloud/application_default_credentials.json";
    cloud.write(file, google_user());
    for backend in ["vertex", "vertex-claude"] {
        let request = cloud.request(backend);
        assert_eq!(request.header("authorization"), Some("Bearer from-oauth"));
        assert_eq!(request.header("x-goog-user-project"), Some("billed"));
        assert_has(&request.path, "/projects/billed/");
    }
    assert_has(&cloud.last_form(), "refresh_token=made-up-refresh");

    cloud.write(file, google_user().to_string().replace("/oauth", "/other"));
    let refused = cloud.run("vertex");
    assert_ends(&refused, "refused", "gcloud auth application-default login");
    assert_lacks(&refused, "made-up-");
}

#[test]
fn vertex_takes_a_federated_or_impersonated_account() {
    let subject = json!({
        "url": "ISSUER/subject", "headers": {"Authorization": "Bearer job"},
        "format": {"type": "json", "subject_token_field_name": "value"},
    });
    for mut account in [
        json!({"type": "impersonated_service_account", "source_credentials": google_user()}),
        json!({
            "type": "external_account", "audience": "a", "subject_token_type": "t",
            "token_url": "ISSUER/oauth", "credential_source": subject,
        }),
    ] {
        account["service_account_impersonation_url"] = json!("ISSUER/impersonate");
        let mut cloud = Cloud::new();
        cloud.write("account.json", account);
        cloud.set("GOOGLE_APPLICATION_CREDENTIALS=HOME/account.json");
        assert_eq!(cloud.authorisation("vertex"), "Bearer impersonated");
    }
}

#[test]
fn with_no_file_vertex_asks_the_machine_and_then_gcloud() {
    let mut cloud = Cloud::new();
    let own_only = "[ $2 = print-access-token ] && echo own-login";
    cloud.world.program("gcloud", own_only);
    assert_eq!(cloud.authorisation("vertex"), "Bearer own-login");
    cloud.world.program("gcloud", "echo $2");
    assert_eq!(cloud.authorisation("vertex"), "Bearer application-default");
    let host = cloud.issuer.url().replace("http://", "");
    cloud.world.set("GCE_METADATA_HOST", host);
    assert_eq!(cloud.authorisation("vertex"), "Bearer from-compute");

    // A file chooses the identity, also when it is faulty.
    cloud.world.program("gcloud", own_only);
    cloud.set("GOOGLE_APPLICATION_CREDENTIALS=HOME/account.json");
    assert_ends(&cloud.run("vertex"), "refused", "there is no login file");
    cloud.write("account.json", json!({"type": "service_account"}));
    assert_ends(&cloud.run("vertex"), "refused", "is incomplete");
}

#[test]
fn azure_takes_each_entra_login() {
    let application = "AZURE_TENANT_ID=tenant AZURE_CLIENT_ID=client";
    for (variables, token, form) in [
        (
            format!("{application} AZURE_CLIENT_SECRET=a&b"),
            "from-entra",
            "client_secret=a%26b",
        ),
        (
            format!("{application} AZURE_FEDERATED_TOKEN_FILE=HOME/token"),
            "from-entra",
            "client_assertion=pod-token\"",
        ),
        (
            "IDENTITY_ENDPOINT=ISSUER/identity IDENTITY_HEADER=made-up-header".into(),
            "from-app-service",
            "",
        ),
        (
            "AZURE_POD_IDENTITY_AUTHORITY_HOST=ISSUER".into(),
            "from-machine",
            "",
        ),
        (String::new(), "from-az", ""),
    ] {
        let mut cloud = Cloud::new();
        cloud.write("token", "pod-token\n");
        cloud.world.program(
            "az",
            "[ $4 = https://cognitiveservices.azure.com ] && echo from-az",
        );
        cloud.set(&variables);
        assert_eq!(cloud.authorisation("azure"), format!("Bearer {token}"));
        assert_has(&cloud.last_form(), form);
    }
}

#[test]
fn a_failed_login_names_the_service_and_the_header_at_fault() {
    let mut cloud = Cloud::new();
    // This path answers with a bare word, and so with no token.
    cloud.set("IDENTITY_ENDPOINT=ISSUER/latest/api/token IDENTITY_HEADER=made-up-header");
    let fault = cloud.filled("the answer of ISSUER has no `access_token`");
    assert_ends(&cloud.run("azure"), "refused", &fault);

    cloud.world.set("IDENTITY_HEADER", "made-up\nheader");
    let refused = cloud.run("azure");
    let fault = cloud.filled("cannot ask ISSUER: the header `x-identity-header`");
    assert_ends(&refused, "refused", &fault);
    assert_lacks(&refused, "made-up");
}

#[test]
fn doctor_names_a_clouds_login_and_verify_uses_none() {
    let mut cloud = with_aws_files();
    cloud.set("AWS_PROFILE=role");
    let checks = cloud.world.run("doctor --json").stdout;
    assert_has(&checks, &format!("the AWS login from {ROLE}"));
    cloud.world.run("verify probe --backend bedrock").exits(0);
    assert!(cloud.issuer.requests().is_empty());
}

#[test]
#[ignore = "needs the providers' Python SDKs, and openssl"]
fn the_makers_own_libraries_accept_each_signature() {
    let mut cloud = with_aws_files();
    let mut openssl = cloud.world.other("/usr/bin/openssl");
    let new = "req -x509 -newkey rsa:2048 -nodes -subj /CN=me -keyout - -out -";
    let pem = Ran::from(openssl.args(new.split(' ')).output().unwrap())
        .exits(0)
        .stdout;
    let account = json!({
        "type": "service_account", "client_email": "me@example.invalid", "private_key": pem,
        "token_uri": format!("{}/oauth", cloud.issuer.url()),
    });
    cloud
        .world
        .write("../home/account.json", account.to_string());
    cloud.world.write("../home/both.pem", &pem);
    cloud.set(
        "AWS_PROFILE=role GOOGLE_APPLICATION_CREDENTIALS=HOME/account.json \
         AZURE_TENANT_ID=tenant AZURE_CLIENT_ID=client AZURE_CLIENT_CERTIFICATE_PATH=HOME/both.pem",
    );
    let url = format!("{}/a team:1/anthropic?b=2&a=x y", cloud.model.url());
    cloud.world.set("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", url);
    let mut requests = vec![cloud.request("bedrock")];
    cloud.request("vertex");
    cloud.request("azure");
    requests.extend(cloud.issuer.requests());

    let mut captured = Vec::new();
    for request in requests {
        let body = request
            .body
            .as_str()
            .map_or(request.body.to_string(), String::from);
        captured.push(json!({"path": request.path, "headers": request.headers, "body": body}));
    }
    cloud
        .world
        .write("requests.json", json!(captured).to_string());
    let mut python = cloud.world.other(project("target/sdks/bin/python"));
    python.arg(project("tests/cli/wire/signatures.py"));
    let checked = python.args(["requests.json", "../home/both.pem"]).output();
    Ran::from(checked.unwrap())
        .exits(0)
        .says("bedrock sts google azure");
}

#[test]
fn bedrock_goes_to_the_endpoint_that_the_sdks_variables_name() {
    for (variable, end) in [
        ("ANTHROPIC_BEDROCK_BASE_URL", ""),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "/anthropic/"),
        ("AWS_ENDPOINT_URL", "/"),
    ] {
        let mut cloud = with_aws_files();
        // Should the variable be ignored, the request ends at a stand-in all the same.
        cloud.set("AWS_PROFILE=work ANTHROPIC_BEDROCK_MANTLE_BASE_URL= HTTPS_PROXY=ISSUER");
        let url = format!("{}/gateway{end}", cloud.model.url());
        cloud.world.set(variable, url);
        assert_eq!(
            cloud.request("bedrock").path,
            "/gateway/anthropic/v1/messages"
        );
    }
}

#[test]
fn an_sso_role_wins_over_keys_that_are_left_in_its_profile() {
    let mut cloud = with_aws_files();
    let sso = "[profile work]\nregion: eu-west-1\nsso_session = s\nsso_role_name = r\n";
    cloud.write(".aws/config", sso);
    cloud.set("AWS_PROFILE=work");
    assert_ends(&cloud.run("bedrock"), "refused", "install AWS CLI 2");
    cloud.world.program("aws", PRINT_KEYS);
    assert_has(&cloud.authorisation("bedrock"), "Credential=PRINTED/");
}

#[test]
fn vertex_takes_the_project_of_gclouds_active_configuration() {
    let mut cloud = Cloud::new();
    cloud.set("GOOGLE_CLOUD_PROJECT=");
    let write = |name: &str, text: &str| cloud.write(&format!(".config/gcloud/{name}"), text);
    write(
        "application_default_credentials.json",
        &google_user().to_string(),
    );
    write("configurations/config_default", "[core]\nproject = usual\n");
    write("configurations/config_work", "[core]\nproject = work\n");
    assert_has(&cloud.request("vertex").path, "/projects/usual/");
    write("active_config", "work\n");
    assert_has(&cloud.request("vertex").path, "/projects/work/");
    cloud.set("GCLOUD_PROJECT=named");
    assert_has(&cloud.request("vertex").path, "/projects/named/");
}
