//! Our own agent loop, on a model's API or on scripted turns.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Meter, base_url, credential};
use crate::base::process::Env;
use crate::config::{Host, Price, Profile};
use crate::gate::{Dispatcher, SUBMIT};
use crate::model::script::{Script, Turn};
use crate::model::{Conversation, Credential, Endpoint, Model, Prompt, Stop, ToolResult, Wire};
use crate::plan::Plan;
use crate::types::Failure;

const MAX_GARBLED_REPLIES: usize = 2;
const LOST_REPLY_WAIT: Duration = Duration::from_millis(500);
const DEFAULT_MAX_OUTPUT: u64 = 16_384;

pub struct ApiLoop {
    model: Model,
    host: Arc<Host>,
    /// Of the model that was asked for. The one that answers may have another.
    price: Option<Price>,
    max_output: u64,
}

/// The API's address and key.
pub fn address(
    wire: Wire,
    profile: &Profile,
    env: &Env,
) -> Result<(String, Option<Credential>), Failure> {
    let (given, key) = (base_url(profile, env), credential(profile, env));
    // A server of the user's own may need no key.
    if key.is_none()
        && wire != Wire::Ollama
        && !(given.is_some() && (wire == Wire::Openai || profile.key_env.is_empty()))
    {
        let mut variables = profile.key_env.clone();
        variables.sort();
        return Err(
            Failure::refused(format!("there is no API key in {}", variables.join(" or "))).hint(
                format!(
                    "set {}",
                    variables
                        .first()
                        .map_or("`key_env` in the profile", String::as_str)
                ),
            ),
        );
    }
    let url = match wire {
        Wire::Gemini => given
            .unwrap_or("https://generativelanguage.googleapis.com")
            .into(),
        Wire::Anthropic => given.unwrap_or("https://api.anthropic.com").into(),
        Wire::Openai => given.unwrap_or("https://api.openai.com/v1").into(),
        Wire::Ollama => {
            // OLLAMA_HOST may be a bare host, and never has the `/v1`.
            let host = given
                .unwrap_or("localhost")
                .trim_end_matches('/')
                .trim_end_matches("/v1");
            match (
                host.contains("://"),
                host.rsplit(']').next().is_some_and(|end| end.contains(':')),
            ) {
                (true, _) => format!("{host}/v1"),
                (false, true) => format!("http://{host}/v1"),
                (false, false) => format!("http://{host}:11434/v1"),
            }
        }
    };
    Ok((url, key))
}

impl ApiLoop {
    pub fn live(wire: Wire, plan: &Plan, host: &Arc<Host>) -> Result<ApiLoop, Failure> {
        let (url, key) = address(wire, &plan.profile, &host.env)?;
        let model = plan.model.as_deref().unwrap_or_default();
        let window_share = plan
            .profile
            .context_tokens
            .map_or(u64::MAX, |window| window / 4);
        Ok(ApiLoop {
            model: Model::Live(Endpoint::new(wire, &url, model, key)?),
            host: host.clone(),
            price: host.prices.get(model),
            max_output: plan
                .profile
                .max_output_tokens
                .unwrap_or(DEFAULT_MAX_OUTPUT)
                .min(window_share),
        })
    }

    pub fn scripted(script: Script, host: &Arc<Host>) -> ApiLoop {
        ApiLoop {
            model: Model::Scripted(script),
            host: host.clone(),
            price: Some(Price::default()),
            max_output: DEFAULT_MAX_OUTPUT,
        }
    }

    pub async fn run(
        &self,
        prompt: &Prompt,
        dispatcher: &Dispatcher,
        meter: &Meter,
    ) -> Result<Value, Failure> {
        let mut conversation = Conversation::new(
            &self.model,
            &dispatcher.pass().to_string(),
            prompt,
            dispatcher.tools(),
        );
        let mut garbled = 0;
        loop {
            let reservation = meter
                .reserve(conversation.size_at_most(), self.max_output, self.price)
                .await?;
            meter.take_turn()?;
            let reply = conversation
                .next(reservation.max_output, &|reason, wait| {
                    meter.retrying(reason, wait)
                })
                .await?;
            let price = reply
                .model
                .as_ref()
                .and_then(|model| self.host.prices.get(model))
                .or(self.price);
            meter.charge(reply.tokens, price.map(|price| price.of(reply.tokens)));
            let shortfall = reservation.shortfall.clone();
            drop(reservation);
            if reply.model.is_some() {
                meter.reading().model.clone_from(&reply.model);
            }
            match &reply.stop {
                Stop::Finished => {
                    garbled = 0;
                    meter.reading().transcript.push(Turn::of_reply(&reply));
                }
                Stop::Paused => continue,
                Stop::Garbled(why) if garbled < MAX_GARBLED_REPLIES => {
                    garbled += 1;
                    meter.retrying(why, Duration::ZERO);
                    continue;
                }
                Stop::Garbled(why) => {
                    return Err(Failure::error(format!(
                        "the model's replies are malformed: {why}"
                    )));
                }
                Stop::Lost(failure) if garbled < MAX_GARBLED_REPLIES => {
                    garbled += 1;
                    meter.retrying(&failure.message, LOST_REPLY_WAIT);
                    tokio::time::sleep(LOST_REPLY_WAIT).await;
                    continue;
                }
                Stop::Lost(failure) => return Err(failure.clone()),
                Stop::Blocked(why) => {
                    return Err(Failure::error(format!(
                        "the provider blocked the reply: {why}"
                    )));
                }
                Stop::CutOff(why) => {
                    let cut = Failure::error(format!(
                        "the reply was cut off ({why}), so none of it was used"
                    ));
                    return Err(shortfall.unwrap_or(cut.hint(
                        "select less input, or raise `max_output_tokens` in this backend's profile",
                    )));
                }
            }
            if reply.calls.is_empty() {
                if let Err(correction) = dispatcher.take_reply(&reply.text) {
                    conversation.add_user_turn(&[&correction]);
                }
            } else {
                let several = reply
                    .calls
                    .iter()
                    .filter(|call| call.name == SUBMIT)
                    .count()
                    > 1;
                let rejection =
                    several.then(|| dispatcher.reject("it came as several calls, and must be one"));
                // `submit` ends the step, so it runs last. Results keep the order of the calls.
                let mut order: Vec<_> = reply.calls.into_iter().enumerate().collect();
                order.sort_by_key(|(_, call)| call.name == SUBMIT);
                let mut answered = std::collections::BTreeMap::new();
                for (place, call) in order {
                    let result = match &rejection {
                        Some(text) if call.name == SUBMIT => ToolResult {
                            text: text.clone(),
                            is_error: true,
                        },
                        _ => dispatcher.call(&call.name, call.arguments.clone()).await,
                    };
                    answered.insert(place, (call, result));
                }
                conversation.answer(&answered.into_values().collect::<Vec<_>>());
            }
            if let Some(conclusion) = dispatcher.conclusion() {
                return conclusion;
            }
        }
    }
}
