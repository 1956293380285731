//! Workspaces, scopes and placement for ndspace.
