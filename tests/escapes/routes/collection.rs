//! What a collection leaked outlives the scope that it was allocated in.

use ndspace::prelude::*;

fn leaked(workspace: &Workspace) -> u8 {
    let bytes = {
        let scope = workspace.enter();
        let mut bytes = ndspace::allocator_api2::vec::Vec::new_in(&scope); //~ E0597
        bytes.push(1);
        let bytes = bytes.leak();
        #[cfg(not(escape))]
        let bytes = [bytes[0]];
        bytes
    };
    bytes[0]
}
