//! A cache of recent results. Every reconcile reads the same files, and OpenSSL takes a millisecond over each.

use std::num::NonZeroUsize;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use openssl::sha::Sha256;

const CAPACITY: NonZeroUsize = NonZeroUsize::MIN.saturating_add(127);

/// Keyed by a digest of the inputs, so that the keys hold no password.
pub(super) struct Memo<T>(LazyLock<Mutex<LruCache<[u8; 32], T>>>);

impl<T: Clone> Memo<T> {
    pub const fn new() -> Self {
        Self(LazyLock::new(|| Mutex::new(LruCache::new(CAPACITY))))
    }

    pub fn get(&self, inputs: &[Option<&[u8]>], compute: impl FnOnce() -> T) -> T {
        self.get_if(inputs, |_| true, compute)
    }

    pub fn get_if(&self, inputs: &[Option<&[u8]>], still_holds: impl Fn(&T) -> bool, compute: impl FnOnce() -> T) -> T {
        let mut digest = Sha256::new();
        for input in inputs {
            digest.update(&input.map_or(usize::MAX, <[u8]>::len).to_le_bytes());
            digest.update(input.unwrap_or_default());
        }
        let key = digest.finish();
        let known = self.lock().get(&key).filter(|known| still_holds(known)).cloned();
        known.unwrap_or_else(|| {
            let result = compute();
            self.lock().put(key, result.clone());
            result
        })
    }

    fn lock(&self) -> MutexGuard<'_, LruCache<[u8; 32], T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_are_told_apart_by_their_borders_and_their_absence() {
        let memo = Memo::new();
        let inputs: [[Option<&[u8]>; 2]; 4] =
            [[Some(b"a"), Some(b"b")], [Some(b"ab"), Some(b"")], [Some(b"ab"), None], [Some(b"a"), Some(b"b")]];
        assert_eq!([0, 1, 2, 3].map(|index| memo.get(&inputs[index], || index)), [0, 1, 2, 0]);
    }
}
