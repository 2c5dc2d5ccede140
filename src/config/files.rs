//! Reads the main file and those that it includes into one config.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::Read as _;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::bucket::{BucketChecker, Shared};
use super::includes::{Include, Watchlist, is_plain_path};
use super::model::{Bucket, Config, Family};
use super::overlap::Overlaps;
use super::problem::{Place, Problems};
use super::read::{At, Field, Read, Reader};
use super::redis::endpoint::Endpoint;
use super::redis::settings::{Deployment, RedisSettings};
use super::tables::{File, MetricsTable};
use super::{limit, redis, syntax, zone};

const MOST_BYTES: u64 = 64 << 20;

/// A config file, and what the environment puts in place of parts of it.
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub path: PathBuf,
    /// In place of `url`, `cluster` or `sentinel`.
    pub endpoint: Option<Endpoint>,
    /// In place of `password_file`.
    pub credential: Option<PathBuf>,
    /// In place of everything in `[redis]` but the prefix.
    pub local: Option<Endpoint>,
}

/// Loads a config, or reports every mistake in it.
pub fn load(source: &Source) -> (Result<Config, Problems>, Watchlist) {
    zone::forget_cached();
    let mut loader = Loader { bytes_left: MOST_BYTES, ..Loader::default() };
    let mut problems = Problems::default();
    let config = loader.main(source, &mut problems);
    (config.filter(|_| problems.is_empty()).ok_or(problems), loader.watchlist)
}

#[derive(Default)]
struct Loader {
    bytes_left: u64,
    digest: sha1_smol::Sha1,
    zones: BTreeMap<String, TimeZone>,
    watchlist: Watchlist,
    shared: Shared,
    overlaps: Overlaps,
}

impl Loader {
    fn main(&mut self, source: &Source, problems: &mut Problems) -> Option<Config> {
        let folder = source.path.parent().unwrap_or(Path::new(""));
        self.watchlist.files.push(source.path.clone());
        let (mut file, mut reader) = self.open(&source.path, problems)?;
        let redis = redis::table::check(
            &std::mem::take(&mut file.redis).take().unwrap_or_default(),
            folder,
            &mut reader,
        )?;
        let mut config = Config {
            redis: source.overlay(redis),
            metrics: listen_address(&file.metrics, &mut reader),
            buckets: Vec::new(),
            families: Vec::new(),
            limits: Vec::new(),
            digest: String::new(),
        };
        let patterns = std::mem::take(&mut file.include).take().map_or_else(Vec::new, |many| many.0);
        let included: Vec<_> =
            patterns.iter().flat_map(|pattern| self.expand(pattern, folder, &mut reader)).collect();
        self.add(file, &mut reader, &mut config);

        let identity = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let mut seen = HashSet::from([identity(&source.path)]);
        for path in included.iter().filter(|path| seen.insert(identity(path))) {
            // Opening a FIFO would wait for a writer.
            if path.metadata().is_ok_and(|meta| !meta.is_file()) {
                problems.add(whole_file(path), "only a regular file can be included");
                continue;
            }
            let Some((file, mut reader)) = self.open(path, problems) else { continue };
            for at in [file.include.at(), file.redis.at(), file.metrics.at()].into_iter().flatten() {
                reader.complain(
                    at,
                    "an included file holds only buckets and limits; move this to the main file",
                );
            }
            self.add(file, &mut reader, &mut config);
        }

        self.overlaps.check_sets(problems);
        if problems.is_empty() && config.buckets.len() + config.families.len() + config.limits.len() == 0 {
            let example = "add a bucket, such as `[buckets.api]` with `rate = \"50/s\"`";
            problems.add(whole_file(&source.path), format!("there is nothing to serve; {example}"));
        }
        self.zones.values().for_each(|named| self.digest.update(&zone::rules(named)));
        config.digest = self.digest.digest().to_string()[..12].into();
        Some(config)
    }

    fn open<'p>(&mut self, path: &Path, problems: &'p mut Problems) -> Option<(File, Reader<'p>)> {
        let bytes = self.read(path).map_err(|why| problems.add(whole_file(path), why)).ok()?;
        let (text, _, garbled) = encoding_rs::UTF_8.decode(&bytes);
        syntax::check_size(&text).map_err(|why| problems.add(whole_file(path), why)).ok()?;
        let mut reader = Reader::new(path.into(), &text, problems);
        if garbled {
            let at = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            return reader.wrong(at, "this line is not UTF-8; save the file as UTF-8");
        }
        let table = syntax::parse(&text).map_err(|(at, why)| reader.complain(at, why)).ok()?;
        let file = File::read("the file", &table, &mut reader)?;
        self.zones.extend(std::mem::take(&mut reader.zones));
        Some((file, reader))
    }

    fn read(&mut self, path: &Path) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        let read =
            fs::File::open(path).and_then(|file| file.take(self.bytes_left + 1).read_to_end(&mut bytes));
        let size = read.map_err(|error| format!("cannot read the file: {error}"))? as u64;
        self.bytes_left =
            self.bytes_left.checked_sub(size).ok_or("the config is larger than the limit of 64 MiB")?;
        self.digest.update(&size.to_le_bytes());
        self.digest.update(&bytes);
        Ok(bytes)
    }

    /// A pattern may match nothing; a plain path must exist.
    fn expand(&mut self, pattern: &At<String>, folder: &Path, reader: &mut Reader<'_>) -> Vec<PathBuf> {
        if is_plain_path(&pattern.value) {
            let path = folder.join(&pattern.value);
            self.watchlist.files.push(path.clone());
            return vec![path];
        }
        let paths = Include::new(folder, &pattern.value).and_then(|include| {
            self.watchlist.patterns.push(include.clone());
            include.files()
        });
        paths.unwrap_or_else(|why| {
            reader.complain(pattern.at, format!("cannot follow this `include`: {why}"));
            Vec::new()
        })
    }

    fn add(&mut self, file: File, reader: &mut Reader<'_>, config: &mut Config) {
        for (name, table) in file.buckets.take().into_iter().flat_map(|named| named.0) {
            let place = reader.place(name.at);
            let is_free = self.overlaps.name(&name.value, place.clone(), reader.problems);
            let Some(table) = table else { continue };
            let mut checker = BucketChecker { reader, shared: &mut self.shared, redis: &config.redis };
            let plan = checker.plan(name.at, &table);
            let Some((key, members)) = checker.lists(&name, &table).filter(|_| is_free) else { continue };
            self.overlaps.bucket(&key, members.as_ref(), place, reader.problems);
            match (plan.map(|plan| Arc::new(Bucket { name: name.value, key, plan })), members) {
                (Some(bucket), Some(members)) => config.families.push(Family { bucket, members }),
                (bucket, _) => config.buckets.extend(bucket),
            }
        }
        for (name, table) in file.limits.take().into_iter().flat_map(|named| named.0) {
            let place = reader.place(name.at);
            self.overlaps.name(&name.value, place.clone(), reader.problems);
            let limit = table.and_then(|table| limit::check(name, &table, reader));
            self.overlaps.limit(
                limit.as_ref().map_or(0, |limit| limit.overrides.len()),
                place,
                reader.problems,
            );
            config.limits.extend(limit);
        }
    }
}

impl Source {
    fn overlay(&self, mut redis: RedisSettings) -> RedisSettings {
        if let Some(local) = &self.local {
            return RedisSettings::plain(local.clone(), redis.keys);
        }
        if let Some(endpoint) = &self.endpoint {
            redis.deployment = Deployment::Single(endpoint.clone());
        }
        redis.password_file = self.credential.clone().or(redis.password_file);
        redis
    }
}

fn whole_file(path: &Path) -> Place {
    Place { file: path.into(), line: 0 }
}

fn listen_address(metrics: &Field<MetricsTable>, reader: &mut Reader<'_>) -> Option<SocketAddr> {
    let listen = &metrics.get()?.listen;
    if matches!(listen, Field::Wrong(_)) {
        return None;
    }
    let address = listen
        .get()
        .and_then(|text| text.trim().to_lowercase().replace("localhost", "127.0.0.1").parse().ok());
    address.or_else(|| {
        let message = "`[metrics]` needs an IP address and a port, as in `listen = \"127.0.0.1:9713\"`";
        reader.wrong(listen.at().or(metrics.at())?, message)
    })
}
