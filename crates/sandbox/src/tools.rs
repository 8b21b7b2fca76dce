//! Finds programs on PATH, or installs them from conda-forge into a cache.

use std::{
    env,
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

/// Programs that come together, and the conda-forge package that has them.
pub struct Package<'a> {
    pub programs: &'a [&'a str],
    /// The package and its version, as conda takes them.
    pub spec: &'a str,
}

pub const KUBERNETES: Package = Package {
    programs: &[
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
    ],
    spec: "kubernetes-server=1.34.3",
};
pub const ETCD: Package = Package {
    programs: &["etcd"],
    spec: "etcd=3.4.16",
};
pub const POSTGRES: Package = Package {
    programs: &["initdb", "postgres"],
    spec: "postgresql=18.6",
};
pub const KUBECTL: Package = Package {
    programs: &["kubectl"],
    spec: "kubernetes-client=1.34.3",
};
pub const GRPCURL: Package = Package {
    programs: &["grpcurl"],
    spec: "grpcurl=1.9.3",
};

pub const HELM: Package = Package {
    programs: &["helm"],
    spec: "kubernetes-helm=4.2.0",
};
pub const PROMETHEUS: Package = Package {
    programs: &["prometheus"],
    spec: "prometheus=2.34.0",
};
/// The version of Lua in which Argo CD runs health checks.
pub const LUA: Package = Package {
    programs: &["lua"],
    spec: "lua=5.1.5",
};

impl Package<'_> {
    /// Returns the directory that holds the programs, and installs them if they are not on PATH.
    pub fn locate(&self) -> Result<PathBuf> {
        match self.search_path().next() {
            Some(directory) => Ok(directory),
            None => self.install(),
        }
    }

    /// The directories on PATH that hold all the programs.
    pub(crate) fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        let found = which::which_all(self.programs[0]).into_iter().flatten();
        found
            .filter_map(|program| Some(program.parent()?.to_owned()))
            .filter(|directory| self.is_in(directory))
    }

    pub(crate) fn is_in(&self, directory: &Path) -> bool {
        self.programs
            .iter()
            .all(|program| directory.join(program).is_file())
    }

    /// Installs the package unless the cache has it, and returns the directory of its programs.
    pub fn install(&self) -> Result<PathBuf> {
        let cache = cache()?;
        let prefix = cache.join(self.spec.replace('=', "-"));
        let complete = prefix.join(".complete");
        if complete.exists() {
            return Ok(prefix.join("bin"));
        }
        let installer = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find_map(|name| which::which(name).ok());
        let installer = installer.with_context(|| {
            let programs = self.programs.join(", ");
            let spec = self.spec;
            format!(
                "cannot find {programs}. Put them on PATH ({spec} is known to work), or install \
                 micromamba, mamba or conda, and Skerry will fetch them from conda-forge"
            )
        })?;
        fs::create_dir_all(&cache)
            .with_context(|| format!("cannot create {}; set SKERRY_CACHE", cache.display()))?;
        let lock = File::create(cache.join("lock"))?;
        lock.lock()?;
        // Another process may have installed the package while this one waited for the lock.
        if !complete.exists() {
            eprint!(
                "Installing {} from conda-forge into {} ",
                self.spec,
                cache.display()
            );
            _ = fs::remove_dir_all(&prefix);
            let mut command = Command::new(&installer);
            command.args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ]);
            let log = File::create(cache.join("install.log"))?;
            command
                .arg(&prefix)
                .arg(self.spec)
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log);
            let mut child = command.spawn()?;
            while child.try_wait()?.is_none() {
                eprint!(".");
                std::thread::sleep(Duration::from_secs(1));
            }
            eprintln!();
            let log = fs::read_to_string(cache.join("install.log")).unwrap_or_default();
            ensure!(
                child.wait()?.success(),
                "{} could not install {}:\n{log}",
                installer.display(),
                self.spec
            );
            File::create(complete)?;
        }
        Ok(prefix.join("bin"))
    }
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether every user may enter a directory and all its ancestors.
pub(crate) fn is_world_traversable(directory: &Path) -> bool {
    let open = |path: &Path| {
        path.metadata()
            .is_ok_and(|metadata| metadata.permissions().mode() & 0o001 != 0)
    };
    directory
        .canonicalize()
        .is_ok_and(|directory| directory.ancestors().all(open))
}

/// The directory into which packages are installed.
fn cache() -> Result<PathBuf> {
    let variable = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let cache = match variable("SKERRY_CACHE") {
        Some(cache) => cache,
        // Under root, Postgres runs as an unprivileged user, who cannot read root's home.
        None if is_root() => "/var/cache/skerry".into(),
        None => {
            let caches =
                variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
            caches
                .context("there is no home directory; set SKERRY_CACHE")?
                .join("skerry")
        }
    };
    Ok(std::path::absolute(cache)?)
}
