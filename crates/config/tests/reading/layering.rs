use super::*;

fn sets_asn(number: usize) -> String {
    in_default(&format!("bgp_AS = {number}"))
}

#[test]
fn only_the_first_default_file_in_the_search_order_is_read() {
    let directories = [
        "home/.bgp-agent",
        "home",
        "etc/bgp-agent",
        "etc",
        "common/etc/bgp-agent",
        "snap/etc/bgp-agent",
    ];
    let mut host = Host::new().variable("SNAP_COMMON", "@common").variable("SNAP", "@snap");
    for (number, directory) in (1..).zip(directories.iter().rev()) {
        let name = format!("{directory}/bgp-agent.conf");
        host = host.file(&name, sets_asn(number));
        assert_eq!(asn(&host.config("")), number.to_string());
        host = host.file(&name, "broken");
    }
}

#[test]
fn each_source_overrides_those_before_it() {
    let mut host = Host::new().file("etc/ovn-bgp-agent/bgp-agent.conf", "never read");
    let files = [
        "bgp-agent.conf",
        "ovn-bgp-agent.conf",
        "bgp-agent.conf.d/z.conf",
        "ovn-bgp-agent.conf.d/a.conf",
    ];
    for (number, name) in (1..).zip(files) {
        host = host.file(&format!("etc/{name}"), sets_asn(number));
        assert_eq!(asn(&host.config("")), number.to_string());
    }
    let host = host.file("f", in_default("bgp_AS = 5\ndebug = false"));
    assert_eq!(asn(&host.config(ONE_FILE)), "5");
    let host = host.variable("OS_DEFAULT__BGP_AS", "6").variable("OS_DEFAULT__DEBUG", "true");
    assert_eq!(asn(&host.config(ONE_FILE)), "6");
    assert!(host.config(ONE_FILE).logging.debug);
    assert!(!host.config("--config-file @f --nodebug").logging.debug);
}

#[test]
fn a_flag_turns_off_only_its_own_kind_of_default() {
    let host = Host::new()
        .file("etc/bgp-agent.conf", in_default("debug = true"))
        .file("etc/bgp-agent.conf.d/a.conf", in_default("use_json = true"))
        .file("d/empty.conf", "");
    let seen = |flags| {
        let logging = host.config(flags).logging;
        (logging.debug, logging.json)
    };
    assert_eq!(seen("--config-file @d/empty.conf"), (false, true));
    assert_eq!(seen("--config-dir @d"), (true, false));
}

#[test]
fn files_and_directories_load_in_command_line_order() {
    let host = Host::new().file("home/f", sets_asn(1)).file("d/a.conf", sets_asn(2));
    assert_eq!(asn(&host.config("--config-file ~/f --config-dir=@d")), "2");
    assert_eq!(asn(&host.config("--config-file=~/f --config-dir @d --config-f ~/f")), "1");
    assert_eq!(asn(&host.config("--config-dir ~/f")), "1");
}

#[test]
fn a_directory_gives_its_visible_conf_files_by_name() {
    let mut host = Host::new().file("d/9.conf", sets_asn(9)).file("d/10.conf", sets_asn(10));
    for skipped in ["d/.a.conf", "d/z.ini", "d/z.conf.bak", "d/z/z.conf"] {
        host = host.file(skipped, "broken");
    }
    assert_eq!(asn(&host.config("--config-dir @d")), "9");
}

#[test]
fn missing_sources_are_reported_with_the_other_errors() {
    let errors = Host::new()
        .file("f", in_default("debug = x"))
        .errors("--config-file @a --config-dir @b --config-file @f");
    assert_messages(
        &errors,
        &[("a", "config file: No such"), ("b", "config directory: No such"), ("f:2", "debug")],
    );
}

#[test]
fn sources_past_the_limits_are_refused() {
    assert_eq!(read("#".repeat(1 << 20)), defaults());
    assert_refused("#".repeat((1 << 20) + 1), &[("f", "larger than 1 MiB")]);
    let host =
        (0..256).fold(Host::new(), |host, number| host.file(&format!("d/{number}.conf"), ""));
    assert_eq!(host.config("--config-dir @d"), defaults());
    assert_messages(
        &host.file("d/x.conf", "").errors("--config-dir @d"),
        &[("d", "more than 256")],
    );
    let errors = Host::new().file("f", "x\n".repeat(10_000)).errors(ONE_FILE);
    assert_messages(&errors[49..], &[("f:50", "no '='"), ("f:51", "more follow")]);
}

#[test]
fn an_alias_loses_within_a_file_and_wins_from_a_later_one() {
    let (current, alias) =
        ("[ovn]\novn_sb_connection = tcp:new:1\n", "[DEFAULT]\novn_sb_connection = tcp:old:1\n");
    assert_eq!(spelled(&read(format!("{current}{alias}")).southbound.remotes), "tcp:new:1");
    let host = Host::new().file("a", current).file("b", alias);
    let flags = "--config-file @a --config-file @b";
    assert_eq!(spelled(&host.config(flags).southbound.remotes), "tcp:old:1");
    assert_messages(&host.warnings(flags), &[("b:2", "deprecated; write [ovn] ovn_sb_connection")]);
}

#[test]
fn only_the_winning_value_is_judged() {
    assert_eq!(asn(&read(in_default("bgp_AS = bad\nbgp_AS = 2"))), "2");
}

#[test]
fn variables_keep_their_quotes_and_aliases_have_none() {
    let host = Host::new().variable("OS_DEFAULT__OVN_NB_CONNECTION", "tcp:a:1");
    assert_eq!(host.config(""), defaults());
    let host = host.variable("OS_OVN__OVN_NB_CONNECTION", "tcp:b:1");
    assert_eq!(spelled(&host.config("").northbound.remotes), "tcp:b:1");
    let errors = host.variable("OS_DEFAULT__DEBUG", "'true'").errors("");
    assert_messages(&errors, &[("environment variable OS_DEFAULT__DEBUG", "true or false")]);
}

#[test]
fn the_last_of_repeated_or_opposite_flags_wins() {
    let host = Host::new();
    assert!(host.config("--nodebug -d --debug").logging.debug);
    assert!(!host.config("--use-syslog --nouse-syslog").logging.syslog);
    assert_eq!(host.config("--log-file a --logfile=b").logging.file, Some("b".into()));
}

#[test]
fn flags_without_effect_are_accepted() {
    let flags = "--watch-log-file --nowatch-log-file --log-date-format %T --log-config a --log_config b --log-config-append=c";
    assert_eq!(Host::new().config(flags), defaults());
    assert_messages(
        &Host::new().warnings(flags),
        &[("flag --log-config-append", "log_config_append, log_date_format")],
    );
}

#[test]
fn the_log_file_is_relative_to_the_log_directory() {
    for (flags, file) in [
        ("--logdir /d", "/d/ovn-bgp-agent.log"),
        ("--log-dir /d --log-file f", "/d/f"),
        ("--log-dir /d --log-file /f", "/f"),
    ] {
        let logging = Host::new().config(flags).logging;
        assert!(!logging.stdout());
        assert_eq!(logging.file, Some(file.into()));
    }
}

#[test]
fn standard_output_stays_on_beside_syslog_only() {
    for (line, stdout) in [
        ("log_file =", true),
        ("use_syslog = 1", true),
        ("use_journal = 1", false),
        ("use_stderr = 1", false),
    ] {
        assert_eq!(read(in_default(line)).logging.stdout(), stdout, "{line}");
    }
}
