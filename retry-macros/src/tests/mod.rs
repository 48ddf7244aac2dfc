//! What only the tokens can show. Behaviour is tested through the runtime, in the workspace's `tests/`.

mod arbitrary;
mod rustdoc;
