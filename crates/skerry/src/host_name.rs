//! The name of this machine. In a pod it is the pod's name.

pub fn host_name() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().into_owned()
}
