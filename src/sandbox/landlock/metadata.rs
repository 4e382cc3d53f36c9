//! Changes to a file's mode, owner and times. Landlock would allow them on any file of the user's.

use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, Gid, Mode, Timespec, Timestamps, UTIME_NOW, Uid};
use rustix::io::Errno;

use super::Warden;
use super::call::{Place, Ruling, Syscall, handle_path};
use super::ruleset::Right;

/// How a call writes each of its two times.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub(super) enum TimeFormat {
    Seconds,
    Microseconds,
    Nanoseconds,
}

/// In each, `index` is that of the first argument after the file.
impl Warden {
    pub(super) fn chmod(&self, call: &Syscall, place: Place, index: usize) -> io::Result<Ruling> {
        let file = self.pin_writable(call, place)?;
        let mode = Mode::from_bits_truncate(call.int(index) as u32);
        rustix::fs::chmod(handle_path(&file), mode)?;
        Ok(Ruling::Done(0))
    }

    pub(super) fn chown(&self, call: &Syscall, place: Place, index: usize) -> io::Result<Ruling> {
        let file = self.pin_writable(call, place)?;
        // An id of -1 leaves it as it is.
        let id = |index| Some(call.int(index) as u32).filter(|id| *id != u32::MAX);
        let (user, group) = (
            id(index).map(Uid::from_raw),
            id(index + 1).map(Gid::from_raw),
        );
        rustix::fs::chownat(file, "", user, group, AtFlags::EMPTY_PATH)?;
        Ok(Ruling::Done(0))
    }

    pub(super) fn set_times(
        &self,
        call: &Syscall,
        place: Place,
        index: usize,
        format: TimeFormat,
    ) -> io::Result<Ruling> {
        let file = self.pin_writable(call, place)?;
        let time = |position| read_time(call, call.argument(index), position, format);
        let times = Timestamps {
            last_access: time(0)?,
            last_modification: time(1)?,
        };
        rustix::fs::utimensat(file, "", &times, AtFlags::EMPTY_PATH)?;
        Ok(Ruling::Done(0))
    }

    fn pin_writable(&self, call: &Syscall, place: Place) -> io::Result<OwnedFd> {
        let file = call.pin(place)?;
        match self.rights.at(&handle_path(&file).read_link()?) {
            Right::Write => Ok(file),
            _ => Err(Errno::PERM.into()),
        }
    }
}

/// One time of the pair at `address`. With no address, the present is meant.
fn read_time(
    call: &Syscall,
    address: u64,
    position: u64,
    format: TimeFormat,
) -> io::Result<Timespec> {
    let word = |number: u64| {
        let bytes = call.read(address.wrapping_add(8 * number), 8)?;
        io::Result::Ok(i64::from_ne_bytes(bytes.try_into().expect("8 were read")))
    };
    let (tv_sec, tv_nsec) = match format {
        _ if address == 0 => (0, UTIME_NOW),
        TimeFormat::Seconds => (word(position)?, 0),
        TimeFormat::Microseconds => {
            let microseconds = word(2 * position + 1)?;
            (word(2 * position)?, microseconds.saturating_mul(1000))
        }
        TimeFormat::Nanoseconds => (word(2 * position)?, word(2 * position + 1)?),
    };
    Ok(Timespec { tv_sec, tv_nsec })
}
