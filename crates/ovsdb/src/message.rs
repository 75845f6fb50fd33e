//! Reads one JSON-RPC message, whose members come in any order.

use std::io::Read;

use serde::Deserialize;

use crate::{
    Error, Replica, Uuid,
    error::excerpt,
    failure::Failure,
    link::Link,
    stream::{Span, Stream},
    update::{Counted, apply_initial, check_rows},
};

const MAX_SNAPSHOT_BYTES: u64 = 4 << 30;

pub(crate) struct Message<R> {
    /// As JSON text.
    pub id: Vec<u8>,
    /// `None` in a reply.
    pub method: Option<Method>,
    pub params: Option<Params>,
    pub result: Option<Reply<R>>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Method {
    Echo,
    Update3,
    MonitorCanceled,
    #[serde(other)]
    Other,
}

pub(crate) struct Params {
    pub whole: Span,
    /// No notification that we read has more than three.
    pub leading: [Option<Span>; 3],
}

pub(crate) enum Reply<R> {
    /// The server did not know the transaction asked for, and sent everything.
    Snapshot(Uuid, Counted<R>),
    /// What changed since the transaction asked for.
    Changes(Uuid, Span),
    Other(Span),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Member {
    Id,
    Method,
    Params,
    Result,
    Error,
    #[serde(other)]
    Other,
}

impl<R: Replica> Message<R> {
    /// The spans in the message are good until the next is read.
    pub fn read(stream: &mut Stream<impl Read>) -> Result<Self, Failure> {
        Self::read_with(stream, result)
    }
}

impl<R> Message<R> {
    /// For a caller that knows what shape a result has.
    pub fn read_with<S: Read>(
        stream: &mut Stream<S>,
        result: impl Fn(&mut Stream<S>) -> Result<Reply<R>, Failure>,
    ) -> Result<Self, Failure> {
        let mut message =
            Self { id: Vec::new(), method: None, params: None, result: None, error: None };
        stream.release();
        let mut members = stream.object()?;
        while stream.more(&mut members)? {
            match stream.name()? {
                Member::Method => message.method = stream.parsed()?,
                Member::Params => message.params = Some(params(stream)?),
                Member::Result => message.result = Some(result(stream)?),
                Member::Id => {
                    let id = stream.value()?;
                    message.id = stream.bytes(&id)?.to_vec();
                }
                Member::Error => {
                    let error = stream.value()?;
                    message.error = match stream.bytes(&error)? {
                        b"null" => None,
                        error => Some(excerpt(&String::from_utf8_lossy(error))),
                    };
                }
                Member::Other => {
                    stream.value()?;
                }
            }
        }
        Ok(message)
    }

    /// Sends back the params of an `echo` request.
    pub fn answer_echo(&self, params: &Params, stream: &mut Stream<Link>) -> Result<(), Failure> {
        let id = self.id.as_slice();
        if matches!(id, b"" | b"null") {
            return Ok(());
        }
        let params = stream.bytes(&params.whole)?;
        let reply = [br#"{"id":"#, id, br#","error":null,"result":"#, params, b"}"].concat();
        Ok(stream.source.send(&reply)?)
    }
}

fn params(stream: &mut Stream<impl Read>) -> Result<Params, Failure> {
    let start = stream.position();
    let mut leading = [None, None, None];
    let mut slots = leading.iter_mut();
    let mut elements = stream.array()?;
    while stream.more(&mut elements)? {
        let element = stream.value()?;
        if let Some(slot) = slots.next() {
            *slot = Some(element);
        }
    }
    let whole = start..stream.position();
    Ok(Params { whole, leading })
}

/// The id may follow the result, so a snapshot has to be told by its shape: of the replies that we
/// ask for, only that of `monitor_cond_since` is an array with anything in it.
fn result<R: Replica>(stream: &mut Stream<impl Read>) -> Result<Reply<R>, Failure> {
    if stream.peek()? != b'[' {
        return Ok(Reply::Other(stream.value()?));
    }
    let start = stream.position();
    let mut elements = stream.array()?;
    if !stream.more(&mut elements)? {
        return Ok(Reply::Other(start..stream.position()));
    }
    let mut expect_more = |stream: &mut Stream<_>, expected| {
        if stream.more(&mut elements)? != expected {
            return Err(Error::malformed("a monitor's reply needs three elements").into());
        }
        Ok::<_, Failure>(())
    };
    let found = stream.parsed()?;
    expect_more(stream, true)?;
    let transaction = stream.parsed()?;
    expect_more(stream, true)?;
    let reply = if found {
        Reply::Changes(transaction, stream.value()?)
    } else {
        Reply::Snapshot(transaction, snapshot(stream)?)
    };
    expect_more(stream, false)?;
    Ok(reply)
}

fn snapshot<R: Replica>(stream: &mut Stream<impl Read>) -> Result<Counted<R>, Failure> {
    let mut replica = R::default();
    let (start, mut count) = (stream.position(), 0);
    let mut tables = stream.object()?;
    while stream.more(&mut tables)? {
        let name: String = stream.name()?;
        let table = R::TABLES.iter().find(|table| table.name == name);
        let mut rows = stream.object()?;
        while stream.more(&mut rows)? {
            let uuid = stream.name()?;
            let row = stream.value()?;
            count += 1;
            let bytes = stream.position() - start;
            check_rows::<R>(count)?;
            Error::check("the snapshot", bytes, MAX_SNAPSHOT_BYTES, "bytes")?;
            if let Some(table) = table {
                apply_initial(&mut replica, table, uuid, stream.bytes(&row)?)?;
            }
            stream.release();
        }
    }
    Ok(Counted { replica, rows: count })
}

#[cfg(test)]
mod tests;
