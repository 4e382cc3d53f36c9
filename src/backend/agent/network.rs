//! Keeps an agent program to its profile's `hosts` and its base URL.

use std::io;

use crate::backend::PassContext;
use crate::base::process::Launch;
use crate::config::Profile;
use crate::gate::Dispatcher;
use crate::sandbox::proxy::{Allowed, Destination, Proxy};
use crate::sandbox::{NetworkReach, SandboxPolicy};
use crate::types::Network;

/// The proxy of one start of the program. What it refused is recorded when it is dropped, so also
/// if the pass is cut short.
pub(crate) struct HostWall<'a> {
    proxy: Proxy,
    dispatcher: &'a Dispatcher,
}

impl<'a> HostWall<'a> {
    /// Gives the program its network. There is no wall if that is the whole one.
    pub(crate) fn around(
        pass: PassContext<'a>,
        policy: &mut SandboxPolicy,
        launch: &mut Launch,
    ) -> io::Result<Option<HostWall<'a>>> {
        let profile = &pass.plan.profile;
        let host = pass.host;
        let Some(hosts) = profile.only_hosts() else {
            policy.network = NetworkReach::Everything;
            return Ok(None);
        };
        let mut urls = Vec::from_iter(profile.given_url(&host.env));
        for (name, value) in launch.env.iter() {
            if name.ends_with("_BASE_URL") {
                urls.push(value.trim());
            }
        }
        let name = &pass.plan.profile_name;
        let now = Network::of_hosts(hosts.into());
        let allowed = Allowed {
            hosts: hosts.into(),
            base_urls: urls.into_iter().filter_map(Destination::of_url).collect(),
            field: Some(format!(
                "`hosts` under [backends.{name}] in your config, which is now {now}"
            )),
        };
        let proxy = Proxy::start(allowed, &host.env)?;
        let sandbox = host
            .sandbox()
            .map_err(|why| io::Error::other(why.message))?;
        proxy.confine(sandbox, policy, launch);
        let dispatcher = pass.dispatcher;
        Ok(Some(HostWall { proxy, dispatcher }))
    }

    /// Gives the reason for the last one.
    pub(crate) fn record_refusals(&self) -> Option<String> {
        let mut last = None;
        for refused in self.proxy.take_refused() {
            last = Some(refused.why.clone());
            self.dispatcher.note_refused_host(refused);
        }
        last
    }
}

impl Drop for HostWall<'_> {
    fn drop(&mut self) {
        self.record_refusals();
    }
}

/// What `explain` says of the program's network.
pub(crate) fn in_words(profile: &Profile) -> String {
    match profile.only_hosts() {
        None => "The program has the network, all of it, as its profile lists no `hosts`. \
                 What it does there is beyond our control."
            .into(),
        Some([]) => "The program reaches only its base URL, through a proxy.".into(),
        Some(hosts) => format!(
            "The program reaches only its base URL and {}, through a proxy. \
             What it sends to them is beyond our control.",
            Network::of_hosts(hosts.into())
        ),
    }
}
