//! Removes temporary files on SIGHUP, SIGINT and SIGTERM, and then terminates with the signal's default action.

use anyhow::Result;

#[cfg(unix)]
pub(crate) fn install_signal_handlers() -> Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    // `nohup` works by ignoring a signal, which a handler would undo.
    let handled_signals = [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = signal_hook::iterator::Signals::new(handled_signals)?;
    let handle_signal =
        |signal| crate::io::remove_temp_files(|| drop(signal_hook::low_level::emulate_default_handler(signal)));
    std::thread::spawn(move || signals.forever().for_each(handle_signal));
    Ok(())
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe API queries a signal's disposition")]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(not(unix))]
pub fn install_signal_handlers() -> Result<()> {
    Ok(())
}
