use std::{
    fs,
    io::{self, Read},
    os::{fd::AsRawFd, unix::net::UnixDatagram},
    path::PathBuf,
};

use chrono::NaiveDateTime;
use proptest::{prelude::*, test_runner::RngSeed};
use tempfile::TempDir;
use tracing::{debug, error, info, subscriber::with_default, trace, warn};

use super::{Error, Logger, record::MAX_MESSAGE_BYTES};

/// A directory that holds the log file and both daemons' sockets.
struct Host(TempDir);

impl Host {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn logger(&self, flags: &[&str]) -> Result<Logger, Error> {
        let file = format!("--log-file={}", self.path("log").display());
        let args = config::Args::parse_from([file.as_str()].iter().chain(flags)).unwrap();
        let environment = config::Environment {
            variables: Default::default(),
            home: None,
            etc: self.path("etc"),
            program: "ovn-bgp-agent".into(),
        };
        let logging = config::load(&args, &environment).unwrap().config.logging;
        Logger::new(&logging, &self.path("syslog"), &self.path("journal"))
    }

    fn run(&self, flags: &[&str], body: impl FnOnce()) {
        with_default(self.logger(flags).unwrap(), body);
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn listen(&self, name: &str) -> UnixDatagram {
        let socket = UnixDatagram::bind(self.path(name)).unwrap();
        socket.set_nonblocking(true).unwrap();
        socket
    }
}

fn received(socket: &UnixDatagram) -> Vec<String> {
    let mut buffer = [0; 1 << 16];
    let next = || {
        let size = socket.recv(&mut buffer).ok()?;
        Some(String::from_utf8(buffer[..size].to_vec()).unwrap())
    };
    std::iter::from_fn(next).collect()
}

fn messages(text: &str) -> Vec<&str> {
    text.lines().map(|line| line.split_once(" [-] ").unwrap().1).collect()
}

fn loss(count: usize) -> String {
    format!("log records lost while this destination took none: {count}")
}

#[test]
fn a_line_has_the_fields_of_oslo_log() {
    let host = Host::new();
    host.run(
        &[],
        || warn!(target: "speaker::frr::client", port = "a b", count = 2, "look {}", "here"),
    );
    let line = host.read("log");
    let (time, rest) = line.split_at(23);
    NaiveDateTime::parse_from_str(time, "%Y-%m-%d %H:%M:%S%.3f").unwrap();
    let pid = std::process::id();
    assert_eq!(
        rest,
        format!(
            " {pid} WARNING ovn_bgp_agent.speaker.frr.client [-] look here port=\"a b\" count=2\n"
        )
    );
}

#[test]
fn debug_records_need_the_debug_option() {
    for (flag, expected) in [("--nodebug", &["i", "e"][..]), ("--debug", &["d", "i", "e"])] {
        let host = Host::new();
        host.run(&[flag], || {
            trace!("t");
            debug!("d");
            info!("i");
            error!("e");
        });
        assert_eq!(messages(&host.read("log")), expected);
    }
}

#[test]
fn json_has_the_main_keys_of_oslo_log() {
    let host = Host::new();
    host.run(&["--use-json"], || error!("say \"no\""));
    let object: serde_json::Value = serde_json::from_str(&host.read("log")).unwrap();
    assert_eq!(object["message"], "say \"no\"");
    assert_eq!(object["levelname"], "ERROR");
    assert_eq!(object["levelno"], 40);
    assert_eq!(object["name"], "ovn_bgp_agent.logging.tests");
    assert_eq!(object["process"], std::process::id());
    NaiveDateTime::parse_from_str(object["asctime"].as_str().unwrap(), "%Y-%m-%d %H:%M:%S")
        .unwrap();
}

#[test]
fn control_characters_are_shown_as_escapes() {
    let host = Host::new();
    host.run(&[], || info!("{}", "é\n\r\x1b[2J\u{2028}"));
    assert_eq!(messages(&host.read("log")), [r"é\n\r\u{1b}[2J\u{2028}"]);
}

#[test]
fn a_huge_message_is_cut() {
    let host = Host::new();
    host.run(&[], || info!(more = 1, "{}", "x".repeat(1 << 20)));
    assert_eq!(messages(&host.read("log")), ["x".repeat(MAX_MESSAGE_BYTES) + " [cut]"]);
}

#[test]
fn the_file_is_followed_through_each_kind_of_rotation() {
    let host = Host::new();
    host.run(&[], || {
        info!("first");
        fs::rename(host.path("log"), host.path("moved")).unwrap();
        info!("second");
        fs::rename(host.path("log"), host.path("replaced")).unwrap();
        fs::write(host.path("log"), "").unwrap();
        info!("third");
        fs::copy(host.path("log"), host.path("copied")).unwrap();
        fs::write(host.path("log"), "").unwrap();
        info!("fourth");
    });
    for (name, message) in
        [("moved", "first"), ("replaced", "second"), ("copied", "third"), ("log", "fourth")]
    {
        assert_eq!(messages(&host.read(name)), [message]);
    }
}

#[test]
fn the_rotated_file_is_kept_while_no_new_one_can_be_opened() {
    let host = Host::new();
    host.run(&[], || {
        fs::rename(host.path("log"), host.path("moved")).unwrap();
        fs::create_dir(host.path("log")).unwrap();
        info!("kept");
    });
    assert_eq!(messages(&host.read("moved")), ["kept"]);
}

#[test]
fn a_log_file_that_cannot_be_opened_is_named() {
    let host = Host::new();
    fs::create_dir(host.path("log")).unwrap();
    let error = host.logger(&[]).err().unwrap();
    assert_eq!(
        error.to_string(),
        format!("cannot open the log file {}", host.path("log").display())
    );
}

#[test]
fn records_lost_to_a_full_disk_are_counted() {
    let host = Host::new();
    std::os::unix::fs::symlink("/dev/full", host.path("log")).unwrap();
    host.run(&[], || {
        info!("one");
        info!("two");
        fs::remove_file(host.path("log")).unwrap();
        info!("three");
    });
    assert_eq!(messages(&host.read("log")), [&loss(2), "three"]);
}

#[test]
fn a_full_pipe_tears_no_later_line_and_a_closed_one_stops_nothing() {
    let host = Host::new();
    let (mut reader, writer) = io::pipe().unwrap();
    let syslog = host.listen("syslog");
    let path = format!("--log-file=/proc/self/fd/{}", writer.as_raw_fd());
    host.run(&[&path, "--use-syslog"], || {
        for _ in 0..300 {
            info!("{}", "x".repeat(MAX_MESSAGE_BYTES));
            received(&syslog);
        }
        let mut buffer = vec![0; 2 << 20];
        let backlog = reader.read(&mut buffer).unwrap();
        info!("after");
        let size = backlog + reader.read(&mut buffer[backlog..]).unwrap();
        let text = str::from_utf8(&buffer[..size]).unwrap();
        let lines = messages(text);
        assert_eq!(lines[lines.len() - 1], "after");
        assert!(lines[lines.len() - 2].starts_with("log records lost"));
        drop(reader);
        info!("closed");
    });
    assert!(received(&syslog).last().unwrap().ends_with("[-] closed"));
}

#[test]
fn syslog_and_the_journal_get_the_facility_and_priority() {
    let host = Host::new();
    let (syslog, journal) = (host.listen("syslog"), host.listen("journal"));
    host.run(&["--use-syslog", "--use-journal", "--syslog-log-facility=local3"], || {
        warn!("a\nPRIORITY=0")
    });
    let line = host.read("log");
    let datagram = &received(&syslog)[0];
    assert!(datagram.starts_with("<156>"), "{datagram}");
    assert_eq!(datagram[20..], format!(" ovn-bgp-agent: {}", line.trim_end()));
    let expected =
        format!("MESSAGE={line}PRIORITY=4\nSYSLOG_FACILITY=19\nSYSLOG_IDENTIFIER=ovn-bgp-agent\n");
    assert!(received(&journal)[0].starts_with(&expected));
}

#[test]
fn syslog_may_start_late_and_restart() {
    let host = Host::new();
    host.run(&["--use-syslog"], || {
        info!("unheard");
        let first = host.listen("syslog");
        info!("heard");
        assert_eq!(messages(&received(&first).join("\n")), [&loss(1), "heard"]);
        drop(first);
        fs::remove_file(host.path("syslog")).unwrap();
        let second = host.listen("syslog");
        info!("heard again");
        assert_eq!(messages(&received(&second).join("\n")), ["heard again"]);
    });
}

#[test]
fn a_stuck_journal_loses_its_own_records_only() {
    const RECORDS: usize = 3000;
    let host = Host::new();
    let journal = host.listen("journal");
    host.run(&["--use-journal"], || {
        (0..RECORDS).for_each(|number| info!("{number}"));
        let delivered = received(&journal).len();
        info!("unstuck");
        assert!(received(&journal)[0].contains(&format!("{}\n", loss(RECORDS - delivered))));
    });
    assert_eq!(host.read("log").lines().count(), RECORDS + 1);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_text_forges_a_line(text in prop::collection::vec(any::<char>(), 0..40), json: bool) {
        let text = String::from_iter(text);
        let host = Host::new();
        host.run(&[if json { "--use-json" } else { "--nouse-json" }], || info!(field = %text, "{text}"));
        let written = host.read("log");
        prop_assert_eq!(written.find(char::is_control), Some(written.len() - 1));
    }
}
