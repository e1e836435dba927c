//! How a route is declared: its path, privileges, parameters and handler.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;

use super::Call;
use crate::grammar::types::{self, Fields, MISSING, Type, UNKNOWN};
use crate::grammar::vm_keys;
use crate::model::World;
use crate::{Error, Result, Version};

type Read = fn(&Call, &World) -> Result<Value>;
type Write = fn(&Arc<Call>, &mut World) -> Result<Value>;
type Blocking = fn(Arc<Call>) -> BoxFuture<'static, Result<Value>>;
type Cost = fn(&Call, &World) -> f64;
type Check = fn(&Call, &World) -> Result<()>;

/// The parameters that a path can hold.
const IN_PATH: Fields = &[
    ("node", types::NODE),
    ("vmid", types::VMID),
    ("storage", types::STORAGE),
    ("poolid", types::POOL),
    ("group", types::CONFIG_ID),
    ("rule", types::CONFIG_ID),
    ("name", Type::Short(64, &types::FIREWALL_NAME)),
    ("pos", types::COUNT),
];

#[derive(Clone, Copy)]
pub enum Handler {
    Read(Read),
    Write(Write),
    /// It waits, and keeps an API worker meanwhile.
    Blocking(Blocking),
}

#[derive(Clone, Copy)]
enum Access {
    Anyone,
    /// Any of these privileges on a path, in which `{name}` is a parameter.
    On(&'static str, &'static [&'static str]),
    Checked(Check),
}

#[derive(Clone, Copy)]
pub struct Route {
    pub method: &'static str,
    pub path: &'static str,
    pub handler: Handler,
    /// The simulated seconds for which it holds a worker, beyond those of any call.
    pub cost: Cost,
    access: Access,
    params: Fields,
    /// Further parameters that only release 9 takes.
    params_since_9: Fields,
    takes_vm_keys: bool,
    only_since_9: bool,
}

fn route(method: &'static str, path: &'static str, handler: Handler) -> Route {
    Route {
        method,
        path,
        handler,
        access: Access::Anyone,
        cost: |_, _| 0.0,
        params: &[],
        params_since_9: &[],
        takes_vm_keys: false,
        only_since_9: false,
    }
}

pub fn get(path: &'static str, handler: Read) -> Route {
    route("GET", path, Handler::Read(handler))
}

pub fn post(path: &'static str, handler: Write) -> Route {
    route("POST", path, Handler::Write(handler))
}

pub fn put(path: &'static str, handler: Write) -> Route {
    route("PUT", path, Handler::Write(handler))
}

pub fn delete(path: &'static str, handler: Write) -> Route {
    route("DELETE", path, Handler::Write(handler))
}

pub fn blocking(method: &'static str, path: &'static str, handler: Blocking) -> Route {
    route(method, path, Handler::Blocking(handler))
}

impl Route {
    pub fn needs(self, path: &'static str, privileges: &'static [&'static str]) -> Self {
        Self {
            access: Access::On(path, privileges),
            ..self
        }
    }

    pub fn needs_on_vm(self, privileges: &'static [&'static str]) -> Self {
        self.needs("/vms/{vmid}", privileges)
    }

    pub fn guarded_by(self, check: Check) -> Self {
        Self {
            access: Access::Checked(check),
            ..self
        }
    }

    pub fn costs(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    pub fn takes(self, params: Fields) -> Self {
        Self { params, ..self }
    }

    pub fn takes_since_9(self, params_since_9: Fields) -> Self {
        Self {
            params_since_9,
            ..self
        }
    }

    pub fn takes_vm_keys(self) -> Self {
        Self {
            takes_vm_keys: true,
            ..self
        }
    }

    pub fn since_9(self) -> Self {
        Self {
            only_since_9: true,
            ..self
        }
    }

    pub fn exists_in(&self, version: Version) -> bool {
        !self.only_since_9 || version == Version::Pve9
    }

    /// An upload is handled by the host that receives it.
    pub fn is_upload(&self) -> bool {
        self.path.ends_with("/upload")
    }

    /// Any host answers these itself, whichever one the path names.
    pub fn is_forwarded(&self) -> bool {
        let is_shared_file = self.path.contains("/firewall/") && !self.path.ends_with("/options");
        !self.is_upload() && !is_shared_file
    }

    /// The parameters in a path, if it is this route's. A volume or a CIDR block may contain slashes.
    pub fn capture(&self, mut segments: &[&str]) -> Option<Vec<(String, String)>> {
        let mut params = Vec::new();
        for part in self.path.split('/').skip(1) {
            let taken = if matches!(part, "{volume}" | "{cidr}") {
                segments.len().max(1)
            } else {
                1
            };
            let (value, rest) = segments.split_at_checked(taken)?;
            segments = rest;
            match part.strip_prefix('{') {
                Some(name) => params.push((name.trim_end_matches('}').into(), value.join("/"))),
                None if value == [part] => {}
                None => return None,
            }
        }
        segments.is_empty().then_some(params)
    }

    pub fn authorize(&self, call: &Call, world: &World) -> Result<()> {
        match self.access {
            Access::Anyone => Ok(()),
            Access::Checked(check) => check(call, world),
            Access::On(path, privileges) => {
                let path = match path.split_once('{') {
                    Some((start, name)) => {
                        format!("{start}{}", call.text(name.trim_end_matches('}')))
                    }
                    None => path.into(),
                };
                world.require(&call.user, &path, privileges)
            }
        }
    }

    fn param_type(&self, name: &str, version: Version) -> Option<Type> {
        if self.path.contains(&format!("{{{name}}}")) {
            return Some(types::find(IN_PATH, name).unwrap_or(types::TEXT));
        }
        let is_vm_key = self.takes_vm_keys && (name != "allow-ksm" || version == Version::Pve9);
        types::find(self.params, name)
            .or_else(|| types::find(self.params_since_9, name).filter(|_| version == Version::Pve9))
            .or_else(|| vm_keys::key_type(name).filter(|_| is_vm_key))
    }

    pub fn validate(&self, call: &Call, version: Version) -> Result<()> {
        let missing = types::required(self.params).filter(|name| call.get(name).is_none());
        let mut errors: BTreeMap<_, _> =
            missing.map(|name| (name.into(), MISSING.into())).collect();
        for (name, value) in &call.params {
            let checked = match self.param_type(name, version) {
                None => Err(UNKNOWN.into()),
                Some(Type::Array) => Ok(()),
                Some(_) if call.all(name).count() > 1 => {
                    Err("type check ('string') failed - got ARRAY".into())
                }
                Some(kind) => kind.check(name, value),
            };
            errors.extend(checked.err().map(|reason| (name.clone(), reason)));
        }
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Error::params(errors))
        }
    }
}
