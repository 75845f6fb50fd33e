//! Runs `ovs-ofctl` and `vtysh`: never through a shell, and never for longer than we allow.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::Command,
    time::Duration,
};

use rustix::{
    fs::{MemfdFlags, memfd_create},
    process::{Pid, Signal, kill_process_group},
};

const MAX_OUTPUT: u64 = 64 << 20;

/// Returns the program's output. It is killed once it has been silent for `timeout`.
///
/// Its standard input is a file, so that it can be opened again by name.
pub fn run(mut command: Command, input: &str, timeout: Duration) -> io::Result<String> {
    let program = command.get_program().display().to_string();
    let failed =
        |kind, why: &dyn std::fmt::Display| io::Error::new(kind, format!("{program}: {why}"));

    let (mut stdin, mut stderr) = (scratch_file()?, scratch_file()?);
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(timeout))?;
    command.stdin(stdin).stdout(OwnedFd::from(theirs)).stderr(stderr.try_clone()?).process_group(0);
    let mut child = command.spawn().map_err(|error| failed(error.kind(), &error))?;
    // It holds the other end of the output, which would otherwise never close.
    drop(command);

    let mut output = Vec::new();
    let read = ours.take(MAX_OUTPUT).read_to_end(&mut output);
    let abort_reason = match read {
        Ok(length) if (length as u64) < MAX_OUTPUT => None,
        Ok(_) => Some(format!("printed more than {MAX_OUTPUT} bytes")),
        Err(_) => Some(format!("no answer within {timeout:?}")),
    };
    if let Some(why) = abort_reason {
        kill_process_group(Pid::from_child(&child), Signal::KILL)?;
        child.wait()?;
        return Err(failed(io::ErrorKind::TimedOut, &why));
    }
    let status = child.wait()?;
    if !status.success() {
        stderr.rewind()?;
        stderr.read_to_end(&mut output)?;
        let words =
            String::from_utf8_lossy(&output).split_whitespace().collect::<Vec<_>>().join(" ");
        return Err(failed(io::ErrorKind::Other, &format_args!("{words:.1000} ({status})")));
    }
    Ok(String::from_utf8_lossy(&output).into_owned())
}

fn scratch_file() -> io::Result<File> {
    Ok(memfd_create("ovn-bgp-agent", MemfdFlags::CLOEXEC)?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_with(words: &[&str], input: &str, timeout: Duration) -> io::Result<String> {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        run(command, input, timeout)
    }

    #[test]
    fn input_can_be_opened_by_name() {
        let output = run_with(&["cat", "/proc/self/fd/0"], "text", Duration::from_secs(60));
        assert_eq!(output.unwrap(), "text");
    }

    #[test]
    fn a_failure_carries_the_programs_own_words() {
        let error = run_with(&["cat", "/no/such"], "", Duration::from_secs(60)).unwrap_err();
        assert!(error.to_string().contains("/no/such"), "{error}");
    }

    #[test]
    fn a_hung_program_is_killed() {
        let error = run_with(&["sleep", "600"], "", Duration::from_millis(20)).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    }
}
