//! The sealed state that carries a call's answers from one round of questions to the next.

use bytes::Bytes;
use toolweir_protocol::RpcError;
use toolweir_protocol::input::InputRequired;
use toolweir_protocol::json::{Document, JsonRef, MAX_DEPTH};

use super::Job;
use crate::digest::digest;
use crate::error::Failure;
use crate::handler::Dialogue;
use crate::{ToolError, Unsealed};

/// One run of a handler that may ask.
pub(super) struct Round {
    pub dialogue: Dialogue,
    /// How many rounds of questions came before.
    number: u32,
    /// The caller, the method, the target and the arguments. State opens only for the same.
    binding: [u8; 32],
}

impl Job<'_> {
    pub(super) async fn open_round(
        &self,
        target: &str,
        arguments: JsonRef<'_>,
    ) -> Result<Box<Round>, ToolError> {
        let peer = self.peer;
        let mut canonical = Vec::new();
        arguments.write_canonical(&mut canonical);
        let binding = digest([
            b"request state".as_slice(),
            peer.caller.owner().as_bytes(),
            self.request.method.as_str().as_bytes(),
            target.as_bytes(),
            &canonical,
        ]);
        let (number, earlier) = match peer.state {
            Some(state) => self.unseal(&binding, state).await?,
            None => (0, None),
        };
        let offered =
            peer.answers.map(|it| Document::parse(Bytes::copy_from_slice(it.raw()), MAX_DEPTH));
        // Only modern HTTP has a status to choose, and only a missing capability changes it.
        let may_refuse = peer.headers.is_some()
            && !peer.capabilities.contains(toolweir_protocol::ClientCapabilities::ALL);
        let hold = peer.outbox.filter(|_| may_refuse);
        let dialogue = Dialogue::new(peer.capabilities, earlier, offered.transpose()?, hold);
        Ok(Box::new(Round { dialogue, number, binding }))
    }

    async fn unseal(
        &self,
        binding: &[u8],
        state: &str,
    ) -> Result<(u32, Option<Document>), ToolError> {
        let refuse = |why: &str| {
            let message = format!("params.requestState {why}; send the request again without it");
            Err(ToolError::rpc(RpcError::invalid_params(message)))
        };
        let contents = match self.engine.sealer().open(&[binding], state).await? {
            Unsealed::Valid(contents, _) => contents,
            Unsealed::Expired => return refuse("has expired"),
            Unsealed::Invalid => {
                return refuse("was changed, or belongs to another caller or request");
            }
        };
        let Some((number, answers)) = contents.split_first_chunk() else {
            return refuse("is empty");
        };
        let answers = Document::parse(Bytes::copy_from_slice(answers), MAX_DEPTH)?;
        Ok((u32::from_be_bytes(*number), Some(answers)))
    }

    /// Passes a handler's result on, unless it stopped at a question: then that becomes the result.
    pub(super) async fn close_round<T>(
        &self,
        round: Box<Round>,
        result: Result<T, ToolError>,
    ) -> Result<T, ToolError> {
        let stopped = matches!(&result, Err(error) if matches!(*error.0, Failure::Unanswered));
        let Some(unanswered) = round.dialogue.end(stopped).map_err(ToolError::rpc)? else {
            return result;
        };
        drop(result);
        let limits = self.engine.limits();
        if round.number >= limits.input_rounds {
            let message =
                format!("Stopped at the limit of {} rounds of questions", limits.input_rounds);
            return Err(ToolError::rpc(RpcError::invalid_params(message)));
        }
        let contents = [&(round.number + 1).to_be_bytes(), unanswered.answers.as_slice()].concat();
        let state =
            self.engine.sealer().seal(&[&round.binding], &contents, limits.input_timeout).await?;
        Err(Failure::InputRequired(InputRequired { requests: unanswered.questions, state }).into())
    }
}
