//! Turning `input_required` into the older requests from server to client.

use std::collections::BTreeMap;
use std::pin::pin;

use futures_util::future::{Either, select, try_join_all};
use tokio::sync::oneshot;
use toolweir_core::{Caller, Outbox, random_bytes};
use toolweir_protocol::input::InputRequest;
use toolweir_protocol::json::{Document, MAX_DEPTH, Object};
use toolweir_protocol::{RequestId, RpcError, excerpt, notification};

use crate::requests::OnDrop;
use crate::{Session, shape};

impl Session {
    /// Puts all the questions to the client at once, and gives its answers as an object by key.
    pub(crate) async fn ask(
        &self,
        mut questions: BTreeMap<String, InputRequest>,
        caller: &Caller,
        outbox: &Outbox,
    ) -> Result<Document, RpcError> {
        if outbox.is_closed() {
            return Err(RpcError::internal("The client went away before it could be asked"));
        }
        let _slot = self.engine.open_stream(caller)?;
        questions.values_mut().try_for_each(|it| shape::question(it, self.handshake.revision))?;

        let patience = self.engine.limits().input_timeout;
        let answers = try_join_all(questions.values().map(|it| self.ask_one(it, outbox)));
        let answers = match select(
            pin!(tokio::time::timeout(patience, answers)),
            pin!(outbox.winding_down()),
        )
        .await
        {
            Either::Left((Ok(answers), _)) => answers?,
            Either::Left(_) => {
                return Err(RpcError::internal(format!(
                    "No answer came within the limit of {patience:?}"
                )));
            }
            Either::Right(_) => {
                return Err(RpcError::internal("The server stopped before an answer came"));
            }
        };

        let mut json = Vec::new();
        let mut by_key = Object::open(&mut json);
        for (key, answer) in questions.keys().zip(answers) {
            by_key.escaped_key(key).extend(answer);
        }
        by_key.close();
        Document::parse(json.into(), MAX_DEPTH)
            .map_err(|it| RpcError::invalid_params(format!("An answer is {it}")))
    }

    async fn ask_one(&self, question: &InputRequest, outbox: &Outbox) -> Result<Vec<u8>, RpcError> {
        // Random, because other processes may be asking in the same session. Small, because some
        // clients keep ids in 32 bits.
        let number = i64::from(u32::from_be_bytes(random_bytes()) >> 1);
        let id = RequestId::Number(number);
        let (sender, response) = oneshot::channel();
        self.calls.lock().asked.insert(id.clone(), sender);
        let _withdraw = OnDrop(|| {
            if self.calls.lock().asked.remove(&id).is_some() {
                outbox.send(notification::cancelled(&id, false));
            }
        });
        outbox.send(notification::message(Some(&id), question.method(), |params| {
            question.write_params(params);
            if let InputRequest::Url { .. } = question {
                params.str("elicitationId", &number.to_string());
            }
        }));
        let failed = |why: &str| {
            RpcError::internal(format!("The client failed {}: {}", question.method(), excerpt(why)))
        };
        let response = response.await.map_err(|_| failed("its answer was lost"))?;
        response.result().map(|result| result.raw().to_vec()).map_err(|why| failed(&why))
    }
}
