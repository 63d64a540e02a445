//! Bundles: making them, refusing wrong ones, choosing their code and running it.

mod command;
mod format;
mod launches;
mod refusals;
mod selection;
mod support;
