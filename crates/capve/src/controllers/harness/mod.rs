//! What the controllers of all objects that own VMs have in common: wake-ups, memory for each
//! object, pause and move, connecting, the guarded save, and giving back places in queues.

pub(super) mod companion;
mod memory;
mod site;
mod store;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use capve_api::capi::Cluster;
use capve_api::names::RECORD_ANNOTATION;
use capve_engine::Bootstrap;
use capve_plan::placement::SpreadGroup;
use capve_plan::{ActionKind, Assigned, Evidence, Problem, Reason, Record, Retry};
use futures::channel::mpsc;
use futures::stream::{self, Stream, StreamExt};
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use serde_json::Value;

pub(super) use self::memory::ObjectMemory;
pub(super) use self::site::{Link, SiteAccess};
pub(super) use self::store::Store;
use crate::context::Context;
use crate::k8s::{self, Cache, Caches, Change, Error, Next, Object, Trigger};

/// How long an object stands back when its connection has no call free.
const STAND_BACK: Duration = Duration::from_millis(400);

pub(super) type Halt = capve_engine::Halt<Error>;

/// An object that owns VMs, with the objects around it, for one pass.
pub(super) trait Scope: Sized + Send + Sync + 'static {
    type Object: Object;
    /// What the controller remembers of each object, and of all of them.
    type State: Default + Send;
    type Shared: Default + Send + Sync;
    const CONTROLLER: &'static str;
    const FINALIZER: &'static str;

    fn cache(caches: &Caches) -> &Cache<Self::Object>;

    fn of(ctx: &Context, object: Arc<Self::Object>) -> Self;

    fn object(&self) -> &Arc<Self::Object>;

    /// The Cluster that can pause the object.
    fn cluster(&self) -> Option<&Cluster>;

    /// How to reach the site of its VMs.
    fn site(&self) -> Result<&SiteAccess, Problem>;

    /// Told of every change to an object of the kind, those of other managers too.
    fn changed(_ctx: &Context, _shared: &Self::Shared, _change: &Change<Self::Object>) {}

    fn report_pause(&self, ctx: &Context) -> impl Future<Output = Result<Retry, Halt>> + Send;

    fn reconcile(
        &self,
        ctx: &Context,
        shared: &Self::Shared,
        memory: &mut ObjectMemory<Self::State>,
    ) -> impl Future<Output = Result<Retry, Halt>> + Send;

    /// The text in which `object` holds its records.
    fn stored_text(object: &Self::Object) -> Option<&str> {
        k8s::annotation(object, RECORD_ANNOTATION)
    }

    /// The stored text with `record` in it, and the merge patch that writes that to `object`.
    fn patch(&self, object: &Self::Object, record: &Record) -> Result<(String, Value), Error>;

    /// What the object and its owners show for `record` being its own.
    fn evidence(&self, _record: &Record) -> Evidence {
        Evidence::default()
    }

    fn group(&self) -> SpreadGroup {
        SpreadGroup::default()
    }

    /// Told of each action that Proxmox has carried out.
    fn succeeded(&self, _ctx: &Context, _kind: ActionKind) {}

    /// See [`capve_engine::RecordStore::addresses`].
    fn addresses(
        &self,
        _ctx: &Context,
        _record: &Record,
    ) -> impl Future<Output = Result<Result<Vec<Assigned>, Problem>, Error>> + Send {
        async { Ok(Ok(Vec::new())) }
    }

    fn bootstrap(
        &self,
        _ctx: &Context,
    ) -> impl Future<Output = Result<Result<Bootstrap, Problem>, Error>> + Send {
        let problem = Problem::new(
            Reason::WaitingForBootstrapData,
            "there is no bootstrap data",
        );
        async { Ok(Err(problem)) }
    }
}

type Slot<S> = Arc<tokio::sync::Mutex<ObjectMemory<<S as Scope>::State>>>;

pub(super) struct Harness<S: Scope> {
    pub shared: S::Shared,
    /// By UID, so that a new object never meets the memory of an earlier one of its name.
    memories: Mutex<HashMap<Option<String>, Slot<S>>>,
    wakes: Mutex<Option<mpsc::UnboundedSender<ObjectRef<S::Object>>>>,
}

impl<S: Scope> Harness<S> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            shared: Default::default(),
            memories: Mutex::default(),
            wakes: Mutex::default(),
        })
    }

    /// Reconciles an object when it changes, when its VM's task ends, and when `triggers` names it.
    pub async fn run(
        self: &Arc<Self>,
        ctx: &Arc<Context>,
        triggers: impl Stream<Item = Trigger<S::Object>>,
        concurrency: usize,
    ) {
        let (wakes, woken) = mpsc::unbounded();
        *self.wakes.lock() = Some(wakes);
        let cache = S::cache(&ctx.caches);
        let changes = cache.triggers(|change| {
            if let Some(gone) = change.gone() {
                self.memories.lock().remove(&gone.uid());
            }
            S::changed(ctx, &self.shared, change);
            change.itself()
        });
        let own = stream::select(changes.map(Trigger::Ordinary), woken.map(Trigger::Urgent));
        let attempt = |object, ctx| self.clone().attempt(object, ctx);
        (ctx.run_controller(
            S::CONTROLLER,
            cache,
            stream::select(own, triggers),
            concurrency,
            attempt,
        ))
        .await;
    }

    /// Has `object` reconciled ahead of those that have just come.
    pub fn waker(&self, object: &S::Object) -> impl Fn() + use<S> {
        let (wakes, reference) = (self.wakes.lock().clone(), ObjectRef::from_obj(object));
        // Sending fails only once the controller has stopped.
        move || {
            drop(
                wakes
                    .as_ref()
                    .map(|wakes| wakes.unbounded_send(reference.clone())),
            )
        }
    }

    async fn attempt(
        self: Arc<Self>,
        object: Arc<S::Object>,
        ctx: Arc<Context>,
    ) -> Result<Next, Error> {
        let new = || Arc::new(ObjectMemory::new(Arc::new(self.waker(&object))).into());
        let slot = self
            .memories
            .lock()
            .entry(object.uid())
            .or_insert_with(new)
            .clone();
        let mut memory = slot.lock().await;
        let pass = self.pass(&ctx, object.clone(), &mut memory).await;
        memory.end_pass();
        // It may have gone before its memory was made.
        if !S::cache(&ctx.caches).holds(&object) {
            self.memories.lock().remove(&object.uid());
        }
        match pass {
            Ok(Retry::OnEvent) => Ok(Next::Idle),
            Ok(Retry::After(delay)) => Ok(Next::After(delay)),
            Ok(Retry::Backoff) => Ok(Next::Backoff),
            Err(Halt::Busy) => Ok(Next::After(STAND_BACK.mul_f64(1.0 + rand::random::<f64>()))),
            Err(Halt::Store(error)) => ctx.after_failure(&*object, error),
        }
    }

    async fn pass(
        &self,
        ctx: &Context,
        object: Arc<S::Object>,
        memory: &mut ObjectMemory<S::State>,
    ) -> Result<Retry, Halt> {
        let is_released = k8s::is_deleting(&*object) && !k8s::has_finalizer(&*object, S::FINALIZER);
        if is_released || k8s::is_being_moved(&*object) {
            return Ok(Retry::OnEvent);
        }
        let scope = S::of(ctx, object);
        match k8s::is_paused(scope.cluster(), &**scope.object()) {
            true => scope.report_pause(ctx).await,
            false => scope.reconcile(ctx, &self.shared, memory).await,
        }
    }
}
