//! Interning: each distinct value is stored once and known by a small id.

use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Index;

use indexmap::IndexSet;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index as u32)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> usize {
                id.0 as usize
            }
        }
    )*};
}

ids!(
    /// A string. The default is the empty one.
    TextId,
    /// A module. The default is the unknown one.
    ModuleId,
    FrameId,
    StackId,
    ThreadId,
    EventId
);

impl TextId {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// Distinct values, numbered from 0 in the order of their arrival.
#[derive(Clone, Debug)]
pub struct Table<I, T> {
    values: IndexSet<T, foldhash::fast::RandomState>,
    id: PhantomData<I>,
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self { values: IndexSet::default(), id: PhantomData }
    }
}

impl<I: From<usize>, T: Hash + Eq> Table<I, T> {
    pub fn intern(&mut self, value: T) -> I {
        self.values.insert_full(value).0.into()
    }

    /// Interns a borrowed value, and copies it only if it is new.
    pub fn intern_ref<Q: Hash + Eq + ?Sized>(&mut self, value: &Q) -> I
    where
        T: Borrow<Q> + for<'a> From<&'a Q>,
    {
        match self.values.get_index_of(value) {
            Some(index) => index.into(),
            None => self.intern(value.into()),
        }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        self.values.iter().enumerate().map(|(index, value)| (index.into(), value))
    }
}

impl<I: Into<usize>, T> Index<I> for Table<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.values[id.into()]
    }
}
