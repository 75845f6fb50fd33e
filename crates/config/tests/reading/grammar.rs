use super::*;

/// A path takes nearly any text, so it shows what the grammar made of a value.
fn log_file(lines: &str) -> String {
    read(in_default(lines)).logging.file.unwrap().display().to_string()
}

fn scopes(value: &str) -> Vec<String> {
    read(in_default(&format!("address_scopes = {value}"))).settings.tenants.address_scopes
}

#[test]
fn sections_and_keys_match_in_any_case() {
    assert_eq!(asn(&read("[default]\nbgp_AS = 1")), "1");
    assert_eq!(asn(&read("[ DEFAULT ]\nBGP_as = 1")), "1");
    assert_warned("[default]\nbgp_as = 1", &[("f:2", "[DEFAULT] bgp_AS")]);
    let upper = "[OVN]\novn_nb_connection = tcp:a:1";
    assert_eq!(spelled(&read(upper).northbound.remotes), "tcp:a:1");
    assert_warned(upper, &[]);
}

#[test]
fn the_exact_spelling_wins_wherever_it_stands() {
    assert_eq!(asn(&read("[DEFAULT]\nbgp_AS = 1\nbgp_as = 2")), "1");
    assert_eq!(
        asn(&read("[default]\nbgp_AS = 2\n[DEFAULT]\nbgp_AS = 1\n[Default]\nbgp_AS = 3")),
        "1"
    );
    let host = Host::new().file("a", in_default("bgp_AS = 1")).file("b", in_default("bgp_as = 2"));
    assert_eq!(asn(&host.config("--config-file @a --config-file @b")), "1");
}

#[test]
fn a_section_inherits_nothing() {
    let config = read(in_default("ovn_nb_connection = tcp:a:1\npeer_ips = 192.0.2.1"));
    assert_eq!(config.settings.local_ovn, defaults().settings.local_ovn);
}

#[test]
fn malformed_lines_are_errors() {
    assert_refused("debug = true", &[("f:1", "no section")]);
    assert_refused(
        "[DEFAULT\ndebug = true\n[]\n[ovn] # x",
        &[("f:1", "header"), ("f:3", "header"), ("f:4", "header")],
    );
    assert_refused(in_default("debug\n= 1"), &[("f:2", "no '='"), ("f:3", "key before")]);
}

#[test]
fn a_malformed_line_is_not_quoted_since_it_may_hold_a_password() {
    let errors = Host::new().file("f", "[nova]\npassword hunter2").errors(ONE_FILE);
    assert!(!errors.concat().contains("hunter2"));
}

#[test]
fn a_line_splits_at_its_first_separator() {
    assert_eq!(log_file("log_file: a=b"), "a=b");
    assert_eq!(log_file("log_file\t =  a:b \t"), "a:b");
}

#[test]
fn comments_fill_a_line_at_any_indentation() {
    assert_eq!(
        read("# a\n  ; b\n[DEFAULT]\n;debug = true\nbgp_AS = 64999\n\t# debug = true"),
        defaults()
    );
    assert_eq!(scopes("a,\n  # b,\n  c"), ["a", "c"]);
}

#[test]
fn a_comment_cannot_follow_a_value() {
    for line in [
        "driver = ovn_bgp_driver",
        "bgp_nic = x",
        "address_scopes = a",
        "ovsdb_connection = unix:/a",
        "bgp_AS = 1",
    ] {
        assert_refused(in_default(&format!("{line}  # note")), &[("f:2", "a line of its own")]);
        assert_refused(in_default(&format!("{line} ; note")), &[("f:2", "a line of its own")]);
    }
    assert_eq!(log_file("log_file = x # y"), "x # y");
    assert_warned(in_default("log_file = x # y"), &[("f:2", "a line of its own")]);
}

#[test]
fn an_indented_line_continues_an_open_value() {
    assert_eq!(scopes("\n  a,\n\tb"), ["a", "b"]);
    assert_eq!(asn(&read(in_default("bgp_AS =\n  7"))), "7");
    assert_refused(in_default("address_scopes = a\n  b"), &[("f:2", "separated by commas")]);
    assert_refused(in_default("log_file = a\n  b"), &[("f:2", "indented line")]);
    for gap in ["", "# comment"] {
        assert_refused(
            in_default(&format!("address_scopes = a,\n{gap}\n  b")),
            &[("f:4", "none is open")],
        );
    }
}

#[test]
fn an_indented_option_or_header_is_refused_under_any_key() {
    for above in ["debug = true", "unknown = 1", "log_color = true"] {
        assert_refused(
            in_default(&format!("{above}\n  bgp_AS = 1")),
            &[("f:3", "bgp_AS is indented")],
        );
        assert_refused(in_default(&format!("{above}\n  [ovn]")), &[("f:3", "[ovn] is indented")]);
    }
    assert_eq!(read("[other]\nmap = a,\n  driver = b"), defaults());
}

#[test]
fn one_matching_pair_of_quotes_is_removed() {
    for (written, value) in [
        (r#""a b""#, "a b"),
        ("'a'", "a"),
        (r#""'a'""#, "'a'"),
        (r#""a'"#, r#""a'"#),
        (r#""a\n""#, r"a\n"),
    ] {
        assert_eq!(log_file(&format!("log_file = {written}")), value);
    }
}

#[test]
fn substitution_gives_effective_values() {
    for (written, value) in [
        ("$bgp_nic/${bgp_vrf}.log", "n/bgp-vrf.log"),
        ("${local_ovn_cluster.bgp_chassis_id}", "bgp"),
        ("a${bgp_router_id}b", "ab"),
        (r"$$bgp_nic \$bgp_nic", "$bgp_nic $bgp_nic"),
        ("$1 $ ${ ${bgp_nic $", "$1 $ ${ ${bgp_nic $"),
    ] {
        assert_eq!(log_file(&format!("log_file = {written}\nbgp_nic = n")), value);
    }
    let host = Host::new().file("f", in_default("bgp_AS = ${reconcile_interval}0"));
    assert_eq!(asn(&host.variable("OS_DEFAULT__RECONCILE_INTERVAL", "7").config(ONE_FILE)), "70");
}

#[test]
fn substitution_looks_in_its_own_section_then_in_default() {
    let config = read("[ovn]\novn_nb_ca_cert = /$bgp_nic\novn_sb_ca_cert = $ovn_nb_ca_cert/x");
    assert_eq!(config.southbound.tls.ca_cert.to_str(), Some("/bgp-nic/x"));
}

#[test]
fn substitution_refuses_unknown_names_and_circles() {
    let host = Host::new().file("f", in_default("log_file = $HOME/x")).variable("HOME", "/root");
    assert_messages(&host.errors(ONE_FILE), &[("f:2", r#""HOME" after '$' names no option"#)]);
    assert_refused(in_default("bgp_nic = $bgp_nic"), &[("f:2", "bgp_nic -> bgp_nic")]);
    assert_refused(
        in_default("bgp_nic = $bgp_vrf\nbgp_vrf = $bgp_nic"),
        &[("f:2", "circle"), ("f:3", "circle")],
    );
}

#[test]
fn nested_substitution_is_bounded() {
    let nested = |seed: &str| {
        let chain = [
            "log_file",
            "log_color",
            "log_rotate_interval",
            "max_logfile_count",
            "rate_limit_burst",
        ];
        let link =
            |pair: &[&str]| format!("{} = {}\n", pair[0], format!("${}", pair[1]).repeat(1000));
        in_default(&format!(
            "{}rate_limit_burst = {seed}",
            chain.windows(2).map(link).collect::<String>()
        ))
    };
    assert_refused(nested("x"), &[("f:2", "at most 64 KiB")]);
    assert_eq!(read(nested("")), defaults());
}

#[test]
fn booleans_have_eight_spellings() {
    for (words, value) in [(["True", "1", "ON", "yes"], true), (["false", "0", "Off", "NO"], false)]
    {
        for word in words {
            assert_eq!(read(in_default(&format!("debug = {word}"))).logging.debug, value);
        }
    }
    for word in ["", "y", "2"] {
        assert_refused(in_default(&format!("debug = {word}")), &[("f:2", "true or false")]);
    }
}

#[test]
fn integers_are_decimal() {
    for (text, seconds) in [("010", 10), ("+5", 5), ("999_999", 999_999), ("' 7 '", 7)] {
        assert_eq!(
            read(in_default(&format!("reconcile_interval = {text}"))).reconcile_interval.as_secs(),
            seconds
        );
    }
    for text in ["", "0x10", "1.5", "1__0", "++1", "5s"] {
        assert_refused(
            in_default(&format!("reconcile_interval = {text}")),
            &[("f:2", "whole seconds")],
        );
    }
}

#[test]
fn lists_split_at_commas() {
    assert_eq!(scopes(" a , b,,c,, "), ["a", "b", "c"]);
    assert!(scopes("").is_empty());
    for text in ["[a,b]", "'a', 'b'", "a b"] {
        assert_refused(
            in_default(&format!("address_scopes = {text}")),
            &[("f:2", "without brackets or quotes")],
        );
    }
}

#[test]
fn choices_match_in_any_case() {
    assert_eq!(
        read(in_default("driver = NB_ovn_BGP_driver")).driver,
        config::DriverKind::Northbound
    );
    assert_refused(
        in_default("driver = nb"),
        &[("f:2", "one of ovn_bgp_driver, nb_ovn_bgp_driver")],
    );
}

#[test]
fn every_kind_of_line_end_counts_one_line() {
    for end in ["\n", "\r\n", "\r"] {
        assert_refused(["\u{feff}[DEFAULT] ", "", "debug = x", ""].join(end), &[("f:3", "debug")]);
    }
}

#[test]
fn another_encoding_matters_only_in_a_value() {
    assert_eq!(read(b"# caf\xe9\n[DEFAULT]\n"), defaults());
    assert_refused(b"[DEFAULT]\nlog_file = caf\xe9", &[("f:2", "not UTF-8")]);
    assert_refused(b"\xff\xfe[\0D\0", &[("f", "UTF-16")]);
}
