//! The async closures that the inbox and the gate run.
//!
//! With a bare `AsyncFn` bound, the compiler cannot prove a caller's future `Send` once the transaction
//! has a lifetime, and `tokio::spawn` or axum would refuse it. These traits name the closure's future, so
//! that `Send` is required of it once, where it is passed.

use crate::Received;

/// An async closure that runs once in the transaction `T`: `async |tx| { … }`. It and its future must be
/// `Send`.
pub trait Handler<T, R, E>:
    AsyncFnOnce(&mut T) -> Result<R, E> + for<'t> Call<(&'t mut T,), Result<R, E>, Future: Send> + Send
{
}

impl<F, T, R, E> Handler<T, R, E> for F where
    F: AsyncFnOnce(&mut T) -> Result<R, E> + for<'t> Call<(&'t mut T,), Result<R, E>, Future: Send> + Send
{
}

/// An async closure or function that runs for each of several events: `async |tx, event| { … }`.
///
/// It and its future must be `Send`. It is cloned for each event, so it may borrow what is around it,
/// but not mutably.
pub trait EventHandler<T, E>:
    AsyncFnOnce(&mut T, &Received) -> Result<(), E>
    + for<'t, 'e> Call<(&'t mut T, &'e Received), Result<(), E>, Future: Send>
    + Clone
    + Send
{
}

impl<F, T, E> EventHandler<T, E> for F where
    F: AsyncFnOnce(&mut T, &Received) -> Result<(), E>
        + for<'t, 'e> Call<(&'t mut T, &'e Received), Result<(), E>, Future: Send>
        + Clone
        + Send
{
}

/// What the shared logic asks of a handler. Blocking ones need not be `Send`.
pub trait Call<Arguments, Output> {
    type Future: Future<Output = Output>;

    fn start(self, arguments: Arguments) -> Self::Future;
}

impl<F: FnOnce(A) -> Work, A, Work: Future> Call<(A,), Work::Output> for F {
    type Future = Work;

    fn start(self, (first,): (A,)) -> Work {
        self(first)
    }
}

impl<F: FnOnce(A, B) -> Work, A, B, Work: Future> Call<(A, B), Work::Output> for F {
    type Future = Work;

    fn start(self, (first, second): (A, B)) -> Work {
        self(first, second)
    }
}

/// [`Handler`] without `Send`.
pub(crate) trait Once<T, R, E>: for<'t> Call<(&'t mut T,), Result<R, E>> {}

impl<F: for<'t> Call<(&'t mut T,), Result<R, E>>, T, R, E> Once<T, R, E> for F {}

/// [`EventHandler`] without `Send`.
pub(crate) trait Each<T, E>:
    for<'t, 'e> Call<(&'t mut T, &'e Received), Result<(), E>> + Clone
{
}

impl<F: for<'t, 'e> Call<(&'t mut T, &'e Received), Result<(), E>> + Clone, T, E> Each<T, E> for F {}
