//! Uses every public item of the last release, so that breaking one breaks this build.
//!
//! `generate.py` writes a module for each crate, with one of the macros below for each item.
//! Nothing here runs. Generic parameters stand in `@[...]` before an item, and its bounds in
//! `where [...]` after it. An item may move, be deprecated, or gain fields and variants.
//!
//! `cargo semver-checks` cannot do this job: it takes an item that is re-exported from another
//! crate for removed.

// The released signatures are what they are, and nothing calls the checks.
#![allow(clippy::all, dead_code, deprecated, unused_imports)]

use std::marker::PhantomData;

/// The path can be imported.
macro_rules! exists {
    ($($segment:ident)::+) => {
        const _: () = {
            use $($segment)::+ as _;
        };
    };
}

/// Two paths name one type.
macro_rules! alias {
    ($(@[$($generics:tt)*])? $alias:ty = $type:ty) => {
        const _: () = {
            use std::marker::PhantomData;
            fn check<$($($generics)*)?>(alias: PhantomData<$alias>) -> PhantomData<$type> {
                alias
            }
        };
    };
}

macro_rules! constant {
    ($value:path: $type:ty) => {
        const _: $type = $value;
    };
}

macro_rules! implements {
    ($(@[$($generics:tt)*])? $type:ty: [$($traits:tt)*] $(where [$($bounds:tt)*])?) => {
        const _: () = {
            fn check<$($($generics)*)?>(value: $type) -> impl $($traits)*
            where $($($bounds)*)?
            {
                value
            }
        };
    };
}

macro_rules! fields {
    ($(@[$($generics:tt)*])? $type:ty { $($name:tt: $field:ty),* }) => {
        const _: () = {
            fn check<$($($generics)*)?>(value: $type) {
                $(
                    let found = $crate::type_of(&value.$name);
                    let _: std::marker::PhantomData<$field> = found;
                )*
            }
        };
    };
}

macro_rules! variants {
    (
        $(@[$($generics:tt)*])? $type:ty {
            $($variant:ident $({ $($name:tt: $field:ty),* })?),*
        }
    ) => {
        const _: () = {
            trait Check {
                fn check(&self);
            }
            #[allow(irrefutable_let_patterns)]
            impl<$($($generics)*)?> Check for $type {
                fn check(&self) {
                    $(
                        if let Self::$variant { .. } = self {}
                        $($(
                            if let Self::$variant { $name: field, .. } = self {
                                let found = $crate::type_of(field);
                                let _: std::marker::PhantomData<$field> = found;
                            }
                        )*)?
                    )*
                }
            }
        };
    };
}

/// The function takes these arguments and returns this type.
macro_rules! function {
    (async $($signature:tt)*) => { function! { = [async] [.await] $($signature)* } };
    (const $($signature:tt)*) => { function! { = [const] [] $($signature)* } };
    (
        = [$($qualifier:tt)?] [$($suffix:tt)*] $(@[$($generics:tt)*])?
        $function:expr => ($($name:ident: $type:ty),*) $(-> $output:ty)? $(where [$($bounds:tt)*])?
    ) => {
        const _: () = {
            $($qualifier)? fn check<$($($generics)*)?>($($name: $type),*) $(-> $output)?
            where $($($bounds)*)?
            {
                $function($($name),*) $($suffix)*
            }
        };
    };
    ($($signature:tt)*) => { function! { = [] [] $($signature)* } };
}

/// Another crate can implement the trait with these supertraits and these items.
macro_rules! implementable {
    ($trait:path: [$($supertraits:tt)*] { $($items:tt)* }) => {
        const _: () = {
            struct Outside<T>(T);
            impl<T> $trait for Outside<T> where Self: $($supertraits)* { $($items)* }
        };
    };
}

mod api;
mod capve;
mod plan;
mod proxmox;
mod seed;
mod sim;

/// Names a value's type where no coercion can change it.
fn type_of<T>(_: &T) -> PhantomData<T> {
    PhantomData
}
