//! Another thread gets at a workspace's allocator.

use ndspace::prelude::*;

fn shared(scope: &Scope, array: Array<'_>) {
    std::thread::scope(|threads| {
        #[cfg(escape)]
        threads.spawn(|| Array::<f32>::zeros_in([4], scope).is_ok()); //~ E0277
        threads.spawn(|| array.sum());
    });
}

fn guard_sent(scope: Scope) {
    #[cfg(escape)]
    std::thread::spawn(move || drop(scope)); //~ E0277
}

fn workspace_sent(workspace: Workspace, config: Config) {
    #[cfg(escape)]
    std::thread::spawn(move || drop(workspace)); //~ E0277
    std::thread::spawn(move || Workspace::new(&config).is_ok());
}
