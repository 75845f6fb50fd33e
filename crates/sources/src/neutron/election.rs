//! Which chassis hosts a gateway, when the database cannot know yet or at all.
//!
//! Each ovn-controller decides for itself: the member with the highest priority wins among itself
//! and those whose tunnel is up, and a chassis without any such tunnel hosts nothing.

use model::chassis::{Chassis, TunnelState};

/// A candidate's priority and chassis id. Among equal priorities, OVN too takes the greatest id.
pub type Member<'a> = (i64, &'a str);

/// Returns the id of the chassis that hosts a gateway, which the database has `bound` to one.
///
/// Only a failure overrides the database. Its priorities may be ahead of those that ovn-controller
/// has, and without the Southbound database ovn-controller does not fail back.
pub fn find_gateway_host<'a>(
    bound: Option<&'a str>,
    members: &[Member<'a>],
    chassis: &Chassis,
) -> Option<&'a str> {
    let get_state = |id: &str| chassis.tunnels.get(id).copied();
    let is_here = |id: &str| id == chassis.id;
    let has_state = |state| members.iter().any(|(_, id)| get_state(id) == Some(state));
    // Without BFD to a member, ovn-controller does not have this group yet.
    if !members.iter().any(|(_, id)| is_here(id)) || has_state(TunnelState::Unmonitored) {
        return bound;
    }
    if !chassis.tunnels.values().any(|it| *it == TunnelState::Up) {
        return bound.filter(|id| !is_here(id) || !has_state(TunnelState::Down));
    }
    let is_alive =
        |id: &str| is_here(id) || get_state(id).is_some_and(|it| it != TunnelState::Down);
    if bound.is_none_or(is_alive) {
        return bound;
    }
    members.iter().filter(|(_, id)| is_alive(id)).max().map(|(_, id)| *id)
}

#[cfg(test)]
mod tests {
    use TunnelState::{Down, Unmonitored, Up};

    use super::*;

    #[test]
    fn only_a_failure_overrides_the_binding() {
        let members = [(3, "first"), (2, "here"), (1, "last")];
        for (bound, tunnels, expected) in [
            (Some("first"), &[][..], Some("first")),
            (Some("here"), &[], Some("here")),
            (Some("first"), &[("first", Up), ("last", Up)], Some("first")),
            (Some("first"), &[("first", Down), ("last", Up)], Some("here")),
            (Some("first"), &[("last", Up)], Some("here")),
            (Some("first"), &[("first", Down), ("last", Down), ("compute", Up)], Some("here")),
            (
                Some("first"),
                &[("first", Down), ("last", Unmonitored), ("compute", Up)],
                Some("first"),
            ),
            (Some("first"), &[("first", Down), ("last", Down)], Some("first")),
            (Some("here"), &[("first", Down), ("last", Down)], None),
            (Some("last"), &[("first", Up), ("last", Down)], Some("first")),
            (Some("last"), &[("first", Down), ("last", Up)], Some("last")),
            (Some("here"), &[("first", Up), ("last", Up)], Some("here")),
            (None, &[("first", Down), ("last", Up)], None),
        ] {
            let states = tunnels.iter().map(|(id, state)| ((*id).to_owned(), *state)).collect();
            let chassis = Chassis {
                id: "here".into(),
                tunnels: std::sync::Arc::new(states),
                ..Chassis::default()
            };
            let actual = find_gateway_host(bound, &members, &chassis);
            assert_eq!(actual, expected, "{bound:?} with {tunnels:?}");
        }
    }
}
