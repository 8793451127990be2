//! A small file system for a recorder's data, in a mount namespace of its own. It needs no root.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::{Process, Recorder};

pub struct SmallDisk {
    _namespace: Process,
    /// The data directory, as seen from outside.
    root: PathBuf,
}

impl SmallDisk {
    /// From now on the recorder's commands run in the namespace.
    pub fn under(recorder: &mut Recorder, mebibytes: u32) -> Self {
        let data = recorder.path("data");
        std::fs::create_dir(&data).unwrap();
        let script =
            format!(r#"mount -t tmpfs -o size={mebibytes}m small "$0" && echo && exec cat"#);
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", &script]).arg(&data);
        let mut namespace = Process::spawn(unshare.stdin(Stdio::piped()).stdout(Stdio::piped()));
        namespace
            .0
            .stdout
            .as_mut()
            .unwrap()
            .read_exact(&mut [0])
            .expect("user namespaces are allowed");
        let pid = namespace.0.id().to_string();
        let directory = format!("--wd={}", recorder.path("").display());
        let enter = [
            "nsenter",
            "--target",
            &pid,
            "--user",
            "--mount",
            "--preserve-credentials",
            &directory,
        ];
        recorder.launcher.splice(0..0, enter.map(Into::into));
        Self { _namespace: namespace, root: format!("/proc/{pid}/root{}", data.display()).into() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn fill_to(&self, free_bytes: u64) {
        let mut filler =
            File::options().create(true).append(true).open(self.path("filler")).unwrap();
        while filler.write_all(&[0; 4096]).is_ok() {}
        filler.set_len(filler.metadata().unwrap().len() - free_bytes).unwrap();
    }

    pub fn free(&self) {
        std::fs::remove_file(self.path("filler")).unwrap();
    }
}
