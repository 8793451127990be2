//! A child process that is ended with its owner, and what it has used.

use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustix::process::{Pid, Signal, kill_process};

pub struct Process(pub Child);

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Of all its threads, also those that have ended.
    pub cpu: Duration,
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
    pub written_bytes: u64,
    pub threads: u64,
    pub descriptors: usize,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| {
            panic!("{:?} cannot be started: {error}", command.get_program())
        }))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn end_with(mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        crate::wait_for("a process to end", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }

    #[track_caller]
    pub fn stop(self) {
        let status = self.end_with(Signal::TERM);
        assert!(status.success(), "it ended with {status}");
    }

    pub fn usage(&self) -> Usage {
        Usage::of(self.0.id())
    }
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        let directory = format!("/proc/{pid}");
        let field = |file: &str, name: &str| -> u64 {
            let text = std::fs::read_to_string(format!("{directory}/{file}")).unwrap_or_default();
            let value = text
                .lines()
                .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
            value.unwrap_or(0)
        };
        Self {
            cpu: Self::cpu(pid),
            memory_bytes: field("status", "VmRSS:") << 10,
            peak_memory_bytes: field("status", "VmHWM:") << 10,
            written_bytes: field("io", "write_bytes:"),
            threads: field("status", "Threads:"),
            descriptors: std::fs::read_dir(format!("{directory}/fd")).unwrap().count(),
        }
    }

    /// The kernel's own clock for the process, which is far finer than the ticks in /proc.
    fn cpu(pid: u32) -> Duration {
        let pid = nix::unistd::Pid::from_raw(pid as i32);
        nix::time::clock_getcpuclockid(pid).and_then(nix::time::clock_gettime).unwrap().into()
    }
}

/// What all the children that have been waited for have used.
pub fn cpu_of_ended_children() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64)
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
