//! What of the network a program may reach: nothing, named hosts, or all of it.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The ports of an entry that names none.
const WEB_PORTS: [u16; 2] = [80, 443];
pub(crate) const LOCALHOST_ADDRESSES: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

/// It is written as `false`, `true`, a list or `"on_request"`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub(crate) enum Network {
    #[default]
    Closed,
    /// Never empty.
    Hosts(Vec<HostRule>),
    Open,
    /// Only for a contract: nothing, but for what the user names with `--allow-host`.
    OnRequest,
}

/// The schema of a contract's `network`. That of a profile's `hosts` has no `"on_request"`.
pub(crate) fn contract_network_schema(
    generator: &mut schemars::SchemaGenerator,
) -> schemars::Schema {
    let others = <Network as schemars::JsonSchema>::json_schema(generator);
    schemars::json_schema!({"if": {"const": "on_request"}, "else": others})
}

impl schemars::JsonSchema for Network {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Network".into()
    }

    // One schema with two types, since a fault under `anyOf` could not be given its place.
    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "type": ["boolean", "array"],
            "items": {"type": "string"},
            "maxItems": 1000,
        })
    }
}

impl TryFrom<Value> for Network {
    type Error = serde_json::Error;

    fn try_from(written: Value) -> serde_json::Result<Network> {
        match written {
            Value::Bool(false) => Ok(Network::Closed),
            Value::Bool(true) => Ok(Network::Open),
            word if word == "on_request" => Ok(Network::OnRequest),
            list => serde_json::from_value(list).map(Network::of_hosts),
        }
    }
}

impl From<Network> for Value {
    fn from(network: Network) -> Value {
        match network {
            Network::Closed => false.into(),
            Network::Open => true.into(),
            Network::Hosts(rules) => json!(rules),
            Network::OnRequest => "on_request".into(),
        }
    }
}

impl Network {
    pub(crate) fn of_hosts(rules: Vec<HostRule>) -> Network {
        if rules.is_empty() {
            return Network::Closed;
        }
        let distinct: IndexSet<_> = rules.into_iter().collect();
        Network::Hosts(distinct.into_iter().collect())
    }

    /// Whether anything at all is in reach with no `--allow-host`.
    pub(crate) fn is_granted(&self) -> bool {
        matches!(self, Network::Hosts(_) | Network::Open)
    }

    /// What both reach.
    pub(crate) fn intersect(&self, other: &Network) -> Network {
        match (self, other) {
            (Network::Open, narrower) | (narrower, Network::Open) => narrower.clone(),
            (Network::OnRequest, narrower) | (narrower, Network::OnRequest) => narrower.clone(),
            (Network::Closed, _) | (_, Network::Closed) => Network::Closed,
            (Network::Hosts(left), Network::Hosts(right)) => {
                let mut both = Vec::new();
                for rule in left {
                    both.extend(right.iter().filter_map(|other| rule.intersect(other)));
                }
                Network::of_hosts(both)
            }
        }
    }

    /// Whether it reaches all that the rule names.
    pub(crate) fn covers(&self, rule: &HostRule) -> bool {
        match self {
            Network::Closed | Network::OnRequest => false,
            Network::Open => true,
            Network::Hosts(own) => rule
                .ports()
                .iter()
                .all(|port| own.iter().any(|own| own.allows(&rule.host, *port))),
        }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Network::Closed => f.write_str("false"),
            Network::Open => f.write_str("true"),
            Network::OnRequest => f.write_str("on_request"),
            Network::Hosts(rules) => {
                let rules: Vec<_> = rules.iter().map(HostRule::to_string).collect();
                write!(f, "[{}]", rules.join(", "))
            }
        }
    }
}

/// A host in its one spelling, so that equal hosts compare as equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum HostName {
    /// In lower-case ASCII, with no final dot.
    Name(String),
    /// All names with this ending, such as `.example.com`.
    Ending(String),
    Address(IpAddr),
}

impl HostName {
    /// Reads one host, as a URL spells it. It never gives an ending.
    pub(crate) fn parse(text: &str) -> Option<HostName> {
        let name = match url::Host::parse(text).ok()? {
            url::Host::Ipv4(address) => return Some(HostName::Address(address.into())),
            url::Host::Ipv6(address) => return Some(HostName::Address(address.to_canonical())),
            url::Host::Domain(name) => name,
        };
        let name = name.strip_suffix('.').unwrap_or(&name);
        let is_label = |label: &str| {
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
            !label.is_empty() && label.chars().all(is_plain)
        };
        if name.len() > 253 || !name.split('.').all(is_label) {
            return None;
        }
        Some(HostName::Name(name.into()))
    }

    pub(crate) fn is_localhost(&self) -> bool {
        matches!(self, HostName::Name(name) if name == "localhost")
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.is_localhost() || matches!(self, HostName::Address(address) if address.is_loopback())
    }

    fn covers(&self, other: &HostName) -> bool {
        match (self, other) {
            (HostName::Ending(ending), HostName::Name(name) | HostName::Ending(name)) => {
                name.ends_with(ending)
            }
            (_, HostName::Address(address)) if self.is_localhost() => {
                LOCALHOST_ADDRESSES.contains(address)
            }
            _ => self == other,
        }
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HostName::Name(name) => f.write_str(name),
            HostName::Ending(ending) => write!(f, "*{ending}"),
            HostName::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            HostName::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// One entry of a list of hosts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct HostRule {
    pub host: HostName,
    /// `None` stands for 80 and 443.
    pub port: Option<u16>,
}

impl HostRule {
    /// The entry that a user would write to allow this port of a host.
    pub(crate) fn allowing(host: HostName, port: u16) -> HostRule {
        let port = (!WEB_PORTS.contains(&port)).then_some(port);
        HostRule { host, port }
    }

    pub(crate) fn allows(&self, host: &HostName, port: u16) -> bool {
        self.host.covers(host) && self.ports().contains(&port)
    }

    fn ports(&self) -> &[u16] {
        match &self.port {
            Some(port) => std::slice::from_ref(port),
            None => &WEB_PORTS,
        }
    }

    fn intersect(&self, other: &HostRule) -> Option<HostRule> {
        let host = if self.host.covers(&other.host) {
            other.host.clone()
        } else if other.host.covers(&self.host) {
            self.host.clone()
        } else {
            return None;
        };
        let port = self.port.or(other.port);
        if let Some(port) = &port
            && !(self.ports().contains(port) && other.ports().contains(port))
        {
            return None;
        }
        Some(HostRule { host, port })
    }
}

/// The error says how to mend the entry.
impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<HostRule, String> {
        const FORMS: &str = "write a host such as `packages.example.org`, `*.example.com`, \
                             `localhost:5432` or `[::1]:8080`";
        let text = text.trim();
        if text == "*" {
            return Err("for the whole network, write true in place of the list".into());
        }
        if text.contains("://")
            && let Ok(url) = url::Url::parse(text)
            && let Some(host) = url.host_str().and_then(HostName::parse)
        {
            let port = url.port();
            return Err(format!(
                "write only its host: `{}`",
                HostRule { host, port }
            ));
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => match port.parse() {
                Ok(port @ 1..) => (host, Some(port)),
                _ => return Err(FORMS.into()),
            },
            _ => (text, None),
        };
        let host = match host.strip_prefix('*') {
            Some(ending) => parse_ending(ending),
            None => HostName::parse(host),
        };
        let host = host.ok_or(FORMS)?;
        Ok(HostRule { host, port })
    }
}

/// What follows a `*`. It may cut into a label only below a domain, as in `*-api.example.com`,
/// since anyone can register a name that ends in `-example.com`.
fn parse_ending(text: &str) -> Option<HostName> {
    let (separator, rest) = text.split_at_checked(1)?;
    let HostName::Name(name) = HostName::parse(rest)? else {
        return None;
    };
    let is_below_a_domain = name.matches('.').count() >= 2;
    if separator == "." || (separator == "-" && is_below_a_domain) {
        return Some(HostName::Ending(format!("{separator}{name}")));
    }
    None
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<HostRule, String> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> String {
        rule.to_string()
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(f, "{}:{port}", self.host),
            None => write!(f, "{}", self.host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(list: &str) -> Network {
        Network::of_hosts(list.split(' ').map(|rule| rule.parse().unwrap()).collect())
    }

    #[test]
    fn an_entry_has_one_spelling() {
        for (written, spelling) in [
            (" Packages.Example.ORG. ", "packages.example.org"),
            ("*.bücher.example:8443", "*.xn--bcher-kva.example:8443"),
            ("*-api.example.com", "*-api.example.com"),
            ("0x7f.1:81", "127.0.0.1:81"),
            ("[::ffff:127.0.0.1]", "127.0.0.1"),
            ("[0::1]:81", "[::1]:81"),
        ] {
            assert_eq!(written.parse::<HostRule>().unwrap().to_string(), spelling);
        }
    }

    #[test]
    fn what_is_no_host_is_refused_with_its_remedy() {
        let bad = "|a b|a,b|a/b|a..b|a:0|a:70000|a:|a:*|me@a|a.*|*example.com|*-example.com|*.|*.10.0.0.1|::1|10.0.0.0/8";
        for written in bad.split('|') {
            assert!(written.parse::<HostRule>().is_err(), "{written}");
        }
        let remedy = |written: &str| written.parse::<HostRule>().unwrap_err();
        assert!(remedy("https://me:word@a.example:8443/simple").ends_with("`a.example:8443`"));
        assert!(remedy("*").contains("true"));
    }

    #[test]
    fn a_list_covers_only_its_names_and_ports() {
        let list = hosts("a.example *.b.example localhost:5432 c.example:80 c.example:443");
        let covered =
            "a.example:443 x.y.b.example *.x.b.example 127.0.0.1:5432 [::1]:5432 c.example";
        for rule in covered.split(' ') {
            assert!(list.covers(&rule.parse().unwrap()), "{rule}");
        }
        let beyond = "a.example:22 x.a.example a.example.org b.example xb.example *.example \
                      localhost localhost:5433 127.0.0.2:5432";
        for rule in beyond.split(' ') {
            assert!(!list.covers(&rule.parse().unwrap()), "{rule}");
        }
    }

    #[test]
    fn an_intersection_holds_what_both_reach() {
        let left = hosts("*.a.example b.example:443 c.example:22 d.example");
        let right = hosts("x.a.example:80 b.example c.example e.example");
        let both = hosts("x.a.example:80 b.example:443");
        assert_eq!(left.intersect(&right), both);
        assert_eq!(right.intersect(&left), both);
        assert_eq!(Network::Open.intersect(&left), left);
        assert_eq!(left.intersect(&hosts("z.example")), Network::Closed);
    }
}
