//! Our own loop, on scripted turns.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::api_loop;
use super::{Backend, PassContext, Readiness};
use crate::config::{Host, Profile};
use crate::model::Model;
use crate::model::script::Script;
use crate::plan::BackendFacts;
use crate::review::Answer;
use crate::types::Failure;

pub(crate) struct Replay(pub Arc<Script>);

impl Backend for Replay {
    fn facts(&self, _profile: &Profile) -> BackendFacts {
        api_loop::facts()
    }

    fn readiness(&self, _profile: &Profile, _host: &Host) -> Result<Readiness, Failure> {
        Ok(Readiness::Found("scripted".into()))
    }

    fn run<'a>(&'a self, pass: PassContext<'a>) -> BoxFuture<'a, Result<Answer, Failure>> {
        let turns = self.0.turns_for(pass.dispatcher.pass());
        Box::pin(api_loop::run(pass, Model::Scripted(turns.into())))
    }
}
