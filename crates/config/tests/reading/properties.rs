use proptest::{
    prelude::*,
    sample::{select, subsequence},
    test_runner::RngSeed,
};

use super::*;

/// Section, key and a value other than the default.
const SETTINGS: &[(&str, &str, &str)] = &[
    ("DEFAULT", "driver", "nb_ovn_bgp_driver"),
    ("DEFAULT", "bgp_AS", "65001"),
    ("DEFAULT", "debug", "true"),
    ("DEFAULT", "address_scopes", "a,b"),
    ("DEFAULT", "log_file", "/var/log/a b.log"),
    ("DEFAULT", "reconcile_interval", "7"),
    ("ovn", "ovn_nb_connection", "tcp:a:1,ssl:[::1]:2"),
    ("local_ovn_cluster", "ovn_nb_connection", "unix:/a"),
    ("local_ovn_cluster", "peer_ips", "192.0.2.1,2001:db8::1"),
];

const FRAGMENTS: &[&str] = &[
    "\n",
    "\n",
    "\r",
    " ",
    "\t",
    "=",
    ":",
    "[",
    "]",
    "#",
    "$",
    "${",
    "}",
    "\\",
    "\"",
    "'",
    ",",
    ".",
    "é",
    "\u{feff}",
    "\x1b",
    "1",
    "\n[ovn]\n",
    "log_file",
    "\nlog_file=",
    "\nbgp_nic=",
    "\naddress_scopes=",
    "\novn_nb_connection=",
    "tcp:",
    "\nbgp_AS=",
];

prop_compose! {
    /// Writes one setting with a person's habits.
    fn habit()(
        case in select(vec![str::to_owned as fn(&str) -> String, str::to_lowercase, str::to_uppercase]),
        separator in select(vec!["=", " = ", ": ", "\t=\t"]),
        comma in select(vec![",", ", ", " ,\n    ", ",\n  # between\n\t"]),
        quote in select(vec!["", "\"", "'"]),
        pad in select(vec!["", " ", "\t "]),
        after in select(vec!["", "\n", "# note\n", "   ; debug = false\n", "other = 1\n  more\n"]),
    ) -> Habit {
        Habit { case, separator, comma, quote, pad, after }
    }
}

#[derive(Debug)]
struct Habit {
    case: fn(&str) -> String,
    separator: &'static str,
    comma: &'static str,
    quote: &'static str,
    pad: &'static str,
    after: &'static str,
}

impl Habit {
    fn write(&self, (section, key, value): (&str, &str, &str)) -> String {
        let Self { case, separator, comma, quote, pad, after } = self;
        let value = value.replace(',', comma);
        let quote = if value.contains('\n') { "" } else { quote };
        format!(
            "[{}]{pad}\n{}{separator}{quote}{value}{quote}{pad}\n{after}",
            case(section),
            case(key)
        )
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_file_means_the_same_however_people_save_it(
        settings in subsequence(SETTINGS, 1..=SETTINGS.len()).prop_shuffle(),
        habits in prop::collection::vec(habit(), SETTINGS.len()),
        mark in select(vec!["", "\u{feff}"]),
        line_end in select(vec!["\n", "\r\n", "\r"]),
    ) {
        let clean: String = settings.iter().map(|(section, key, value)| format!("[{section}]\n{key} = {value}\n")).collect();
        let saved: String = settings.iter().zip(&habits).map(|(&setting, habit)| habit.write(setting)).collect();
        prop_assert_ne!(read(&clean), defaults());
        prop_assert_eq!(read(format!("{mark}{}", saved.replace('\n', line_end))), read(&clean));
    }

    #[test]
    fn garbage_gives_only_single_line_messages_that_name_the_file(
        content in prop_oneof![
            1 => prop::collection::vec(any::<u8>(), 0..100),
            4 => prop::collection::vec(select(FRAGMENTS), 0..60).prop_map(|parts| in_default(&parts.concat()).into_bytes()),
        ],
    ) {
        let host = Host::new().file("f", content);
        for problem in host.load(ONE_FILE).map_or_else(|errors| errors.0, |loaded| loaded.warnings) {
            let message = host.relative(problem);
            prop_assert!(message.starts_with("f:") && !message.contains(char::is_control), "{}", message);
        }
    }
}
