//! Turns a query and a body into parameters, with the quirks of `APIServer/AnyEvent.pm`.

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::error::error;
use crate::{Error, Result};

pub type Params = Vec<(String, String)>;

const LARGEST_FORM: usize = 512 * 1024;
const PART: &str = "\r\nContent-Disposition: form-data; name=\"";

pub fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Splits on `;` as well as `&`.
pub fn form(text: &str) -> Params {
    let decode = |text: &str| unescape(&text.replace('+', " "));
    let pairs = text.split(['&', ';']).filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs
        .map(|(key, value)| (decode(key), decode(value)))
        .collect()
}

/// The parameters in a body, and the file if it is an upload.
pub fn body(method: &str, content_type: &str, body: &Bytes) -> Result<(Params, Option<Bytes>)> {
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    if !matches!(method, "POST" | "PUT") {
        if body.is_empty() {
            return Ok(Default::default());
        }
        return Err(Error::status(
            501,
            format!("Unexpected content for method '{method}'"),
        ));
    }
    let params = match media_type {
        "multipart/form-data" => return multipart(content_type, body),
        _ if body.len() > LARGEST_FORM => return Err(Error::status(501, "for data too large")),
        "application/json" => json(body)?,
        "" | "application/x-www-form-urlencoded" => form(&String::from_utf8_lossy(body)),
        _ if body.is_empty() => Params::new(),
        _ => {
            let message = format!("upload 'Content-Type '{content_type}' not implemented");
            return Err(Error::status(506, message));
        }
    };
    Ok((params, None))
}

fn json(body: &[u8]) -> Result<Params> {
    let object: serde_json::Map<String, Value> =
        serde_json::from_slice(body).map_err(|why| error!("malformed JSON string, {why}"))?;
    let mut params = Params::new();
    for (key, value) in object {
        let values = if let Value::Array(values) = value {
            values
        } else {
            vec![value]
        };
        params.extend(values.into_iter().filter_map(|value| match value {
            Value::Null => None,
            Value::Bool(on) => Some((key.clone(), u8::from(on).to_string())),
            Value::String(text) => Some((key.clone(), text)),
            other => Some((key.clone(), other.to_string())),
        }));
    }
    Ok(params)
}

fn split_once<'a>(data: &'a [u8], separator: &str) -> Option<(&'a [u8], &'a [u8])> {
    let at = data
        .windows(separator.len())
        .position(|window| window == separator.as_bytes())?;
    Some((data.get(..at)?, data.get(at + separator.len()..)?))
}

/// Takes three optional fields in a fixed order, then the file. All that follows the
/// file's headers is the file, even further fields.
fn multipart(content_type: &str, body: &Bytes) -> Result<(Params, Option<Bytes>)> {
    let failed = || error!("upload failed");
    let (_, boundary) = content_type.split_once("boundary=").ok_or_else(failed)?;
    let delimiter = format!("\r\n--{boundary}");
    let mut rest = body
        .strip_prefix(delimiter.trim_start().as_bytes())
        .ok_or_else(failed)?;
    let mut params = Params::new();
    for name in ["content", "checksum-algorithm", "checksum"] {
        if let Some(field) = rest.strip_prefix(format!("{PART}{name}\"\r\n\r\n").as_bytes()) {
            let (value, after) = split_once(field, &delimiter).ok_or_else(failed)?;
            params.push((name.into(), String::from_utf8_lossy(value).into()));
            rest = after;
        }
    }
    let part = rest.strip_prefix(PART.as_bytes()).ok_or_else(failed)?;
    let part = part
        .strip_prefix(b"filename\"; filename=\"")
        .ok_or_else(|| Error::status(400, ""))?;
    let (filename, part) = split_once(part, "\"").ok_or_else(failed)?;
    params.push(("filename".into(), String::from_utf8_lossy(filename).into()));
    let (_, file) = split_once(part, "\r\n\r\n").ok_or_else(failed)?;
    let file = file
        .trim_ascii_end()
        .strip_suffix(format!("{delimiter}--").as_bytes());
    Ok((params, Some(body.slice_ref(file.ok_or_else(failed)?))))
}
