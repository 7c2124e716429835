//! Watches that detect when they have stalled.
//!
//! A proxy can hold a watch open and pass nothing on, and do the same to each watch that replaces it. So a watch that
//! has been quiet is compared with a listing of names and versions, and starts afresh if it has missed anything.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use kube::api::ListParams;
use kube::core::ObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::Store;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::warn;

use super::liveness::Liveness;
use crate::kubernetes::{describe, describe_refusal};

pub const RENEWAL_SECONDS: u32 = 25;
const QUIET_LIMIT: Duration = Duration::from_secs(20);
const LISTING_LIMIT: Duration = Duration::from_secs(10);
const PAGE_SIZE: u32 = 50;

pub trait Object: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static> Object for K {}

/// The changes to the objects that have `label`, or to all. The caller must reflect them into `cache`.
pub fn watch<K: Object>(
    api: Api<K>,
    label: Option<&'static str>,
    cache: Store<K>,
    liveness: Arc<Liveness>,
) -> impl Stream<Item = watcher::Result<Event<K>>> + Send {
    liveness.note_answer();
    let watch = Watch { api, label, cache, liveness, next_check: Instant::now() + QUIET_LIMIT };
    stream::unfold((watch.start(), watch), |(mut events, mut watch)| async move {
        loop {
            let event = tokio::select! {
                biased;
                Some(event) = events.next() => Some(event),
                () = watch.until_stale() => None,
            };
            match event {
                Some(Ok(event)) => {
                    watch.note_event(&event);
                    return Some((Ok(event), (events, watch)));
                }
                Some(Err(error)) => warn!(error = in_words(&error), "a watch has failed, and will be renewed"),
                None => {
                    warn!(
                        "the watch of {} has missed a change, and starts afresh; does a proxy stall it?",
                        K::plural(&())
                    );
                    events = watch.start();
                }
            }
        }
    })
}

struct Watch<K: Object> {
    api: Api<K>,
    label: Option<&'static str>,
    cache: Store<K>,
    liveness: Arc<Liveness>,
    next_check: Instant,
}

impl<K: Object> Watch<K> {
    fn start(&self) -> BoxStream<'static, watcher::Result<Event<K>>> {
        let config = watcher::Config { label_selector: self.label.map(Into::into), ..watcher::Config::default() };
        watcher::watcher(self.api.clone(), config.timeout(RENEWAL_SECONDS).page_size(PAGE_SIZE))
            .default_backoff()
            .boxed()
    }

    fn note_event(&mut self, event: &Event<K>) {
        // `Init` is sent before any request, so it shows nothing about the server.
        if !matches!(event, Event::Init) {
            self.liveness.note_answer();
            self.next_check = Instant::now() + QUIET_LIMIT;
        }
    }

    async fn until_stale(&mut self) {
        let params = ListParams { label_selector: self.label.map(Into::into), ..ListParams::default() };
        loop {
            sleep_until(self.next_check).await;
            let listed = timeout(LISTING_LIMIT, self.api.list_metadata(&params)).await;
            // A refusal is an answer too. A restart would not mend it, and would stop the work in other namespaces.
            if matches!(listed, Ok(Ok(_) | Err(kube::Error::Api(_)))) {
                self.liveness.note_answer();
            }
            self.next_check = Instant::now() + if listed.is_ok() { QUIET_LIMIT } else { Duration::ZERO };
            let cached = self.cache.state();
            if let Ok(Ok(listed)) = listed
                && versions(listed.iter().map(|it| &it.metadata)) != versions(cached.iter().map(|it| it.meta()))
            {
                return;
            }
        }
    }
}

fn versions<'a>(objects: impl Iterator<Item = &'a ObjectMeta>) -> BTreeSet<(&'a Option<String>, &'a Option<String>)> {
    objects.map(|object| (&object.uid, &object.resource_version)).collect()
}

fn in_words(error: &watcher::Error) -> String {
    use watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => describe(error),
        WatchError(status) => describe_refusal(status),
        NoResourceVersion => error.to_string(),
    }
}
