//! The servers of `cargo xtask cluster`, in a network namespace of their own.

use super::{Lab, Process};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../xtask/src/cluster.sh");

pub struct Cluster<'a> {
    lab: &'a Lab,
    /// Keeps the namespace.
    _holder: Process,
}

impl<'a> Cluster<'a> {
    pub const TOOLS: [&'static str; 5] = ["curl", "ip", "nsenter", "unshare", "weed"];

    /// Adds the program `inside`, which runs a command in the namespace, with the cluster's settings.
    pub fn new(lab: &'a Lab) -> Self {
        let holder = lab.start("unshare --net sh -c 'ip link set lo up && echo up 1 && exec cat'");
        holder.figure("up");
        let enter = format!("nsenter --net=/proc/{}/ns/net", holder.pid());
        let folder = lab.path("cluster");
        let script = format!("CLUSTER='{}' exec {enter} sh '{SCRIPT}' \"$@\"", folder.display());
        lab.write("bin/cluster", &format!("#!/bin/sh\n{script}\n"));
        lab.write("bin/inside", "#!/bin/sh\nexec cluster exec \"$@\"\n");
        lab.run("chmod +x bin/cluster bin/inside");
        Self { lab, _holder: holder }
    }

    /// Dropping the result kills the server. The next one has its files.
    pub fn s3(&self) -> Process {
        let server = self.lab.start("cluster s3");
        self.lab.run("cluster await_s3");
        server
    }
}
