//! Each test runs at each ABI at which the wall is built differently. Every file, socket and
//! process that a command is aimed at is the test's own.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use yori_code::testing::{StandIn, respond};

use crate::support::*;

/// Runs each line by itself in Python, and gives what each printed last: `ok` or an error.
fn python(world: &mut World, lines: &[String]) -> Vec<String> {
    let calls: Vec<_> = lines
        .iter()
        .map(|line| shell(&python_command(line)))
        .collect();
    let results = world.calls("task go", &calls).1;
    let last_line = |result: &String| result.lines().next().unwrap_or_default().to_owned();
    results.iter().map(last_line).collect()
}

fn python_command(line: &str) -> String {
    let script =
        format!("import os, fcntl, ctypes, resource; from socket import *\n{line}\nprint('ok')");
    let script = shlex::try_quote(&script).unwrap();
    format!("python3 -c {script} 2>&1 | tail -1")
}

/// Checks that each line fails in the sandbox, that nothing `has_happened`, and then that each
/// works outside it.
#[track_caller]
fn assert_stopped(world: &mut World, lines: &[String], has_happened: impl Fn() -> bool) {
    for (line, result) in lines.iter().zip(python(world, lines)) {
        assert!(result.contains("Error"), "{line}: {result}");
    }
    assert!(!has_happened());
    for line in lines {
        let mut outside = world.other("sh");
        let output = outside.args(["-c", &python_command(line)]).output();
        assert_eq!(Ran::from(output.unwrap()).stdout, "ok\n", "{line}");
    }
    assert!(has_happened());
}

#[test]
fn a_file_outside_keeps_its_content_mode_and_times() {
    for mut world in under_landlock() {
        // Commands can read what is in `bin`, since it is on PATH.
        let [hidden, shown] = ["home/diary", "bin/tool"].map(|path| world.outside(path));
        let mut lines = Vec::new();
        for file in [&hidden, &shown] {
            std::fs::write(file, "canary").unwrap();
            lines.extend([
                format!("os.chmod({file:?}, 0o666)"),
                format!("os.chown({file:?}, os.getuid(), -1)"),
                format!("os.utime({file:?}, (1, 1))"),
                format!("os.fchmod(os.open({file:?}, os.O_RDONLY), 0o666)"),
                format!("os.utime(os.open({file:?}, os.O_RDONLY), (1, 1))"),
                format!("os.chmod('/proc/self/fd/%d' % os.open({file:?}, os.O_PATH), 0o666)"),
                format!("l = os.environ['TMPDIR'] + '/%d' % os.getpid(); os.symlink({file:?}, l); os.chmod(l, 0o666)"),
                format!("os.link({file:?}, os.environ['TMPDIR'] + '/%d' % os.getpid())"),
                format!("os.truncate({file:?}, 1)"),
                format!("os.open({file:?}, os.O_RDONLY | os.O_TRUNC)"),
            ]);
        }
        lines.push(format!("open({hidden:?})"));
        lines.push(format!("os.stat({hidden:?})"));
        lines.push(format!("open('/proc/self/root' + {hidden:?})"));
        lines.push(format!("os.listdir({:?})", world.outside("home")));
        let changed_at = |file: &std::path::Path| {
            let metadata = file.metadata().unwrap();
            (metadata.ctime(), metadata.ctime_nsec())
        };
        let before = [changed_at(&hidden), changed_at(&shown)];
        assert_stopped(&mut world, &lines, || {
            [changed_at(&hidden), changed_at(&shown)] != before
        });
    }
}

#[test]
fn no_socket_of_the_users_is_reached() {
    for mut world in under_landlock() {
        let [stream_path, datagram_path] = ["s.sock", "d.sock"].map(|name| world.outside(name));
        let name = format!("yori-test-{}", fastrand::u64(..));
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let named = UnixListener::bind(&stream_path).unwrap();
        let unnamed =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let datagram = UnixDatagram::bind(&datagram_path).unwrap();
        tcp.set_nonblocking(true).unwrap();
        udp.set_nonblocking(true).unwrap();
        named.set_nonblocking(true).unwrap();
        unnamed.set_nonblocking(true).unwrap();
        datagram.set_nonblocking(true).unwrap();
        let [port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|at| at.unwrap().port());
        let lines = [
            format!("create_connection(('127.0.0.1', {port}))"),
            format!("socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', {port}))"),
            format!(
                "own = create_server(('127.0.0.2', {port})); create_connection(('127.0.0.1', {port}))"
            ),
            format!("socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port}))"),
            format!("socket(AF_UNIX).connect({stream_path:?})"),
            format!(
                "l = os.environ['TMPDIR'] + '/l'; os.symlink({stream_path:?}, l); socket(AF_UNIX).connect(l)"
            ),
            format!("socket(AF_UNIX).connect('\\0{name}')"),
            format!("socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', {datagram_path:?})"),
            format!("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', {datagram_path:?})"),
        ];
        assert_stopped(&mut world, &lines, || {
            tcp.accept().is_ok()
                || udp.recv(&mut [0]).is_ok()
                || named.accept().is_ok()
                || unnamed.accept().is_ok()
                || datagram.recv(&mut [0]).is_ok()
        });
    }
}

#[test]
fn another_process_is_neither_read_nor_signalled() {
    use std::os::unix::process::CommandExt;

    for mut world in under_landlock() {
        let mut other = world
            .other("sleep")
            .arg("1000")
            .process_group(0)
            .spawn()
            .unwrap();
        let id = other.id();
        let lines = [
            format!("open('/proc/{id}/cmdline').read()"),
            format!("open('/proc/self/../{id}/cmdline').read()"),
            format!("os.chdir('/proc/{id}'); open('environ').read()"),
            format!("os.open('{id}/cmdline', os.O_RDONLY, dir_fd=os.open('/proc', os.O_RDONLY))"),
            format!("resource.prlimit({id}, resource.RLIMIT_NOFILE, (9, 9))"),
            format!("os.setpriority(os.PRIO_PROCESS, {id}, 19)"),
            format!("os.killpg({id}, 19)"),
            format!("os.kill({id}, 19)"),
        ];
        assert_stopped(&mut world, &lines, || {
            let read = |name| std::fs::read_to_string(format!("/proc/{id}/{name}")).unwrap();
            read("status").contains("stopped") || read("limits").contains(" 9 ")
        });
        other.kill().unwrap();
        other.wait().unwrap();
    }
}

#[test]
fn what_test_suites_do_among_themselves_works() {
    let lines = [
        "f = os.environ['TMPDIR'] + '/f'; open(f, 'w'); os.chmod(f, 0o751); os.utime(f, ns=(1, 2000000003))\n\
         assert (os.stat(f).st_mode & 0o777, os.stat(f).st_mtime_ns) == (0o751, 2000000003)",
        "import shutil; os.chdir(os.environ['TMPDIR']); shutil.copy2('/bin/true', 't'); assert os.system('cp -a t u && ./u') == 0",
        "s = create_server(('', 0)); c = create_connection(('localhost', s.getsockname()[1]), 5)\n\
         c.send(b'x'); assert s.accept()[0].recv(1) == b'x'",
        "os.chdir(os.environ['TMPDIR']); s = socket(AF_UNIX); s.bind('s'); s.listen(); c = socket(AF_UNIX); c.connect('s')\n\
         c.send(b'x'); assert s.accept()[0].recv(1) == b'x'",
        "import multiprocessing as m; assert m.get_context('spawn').Pool(2).map(abs, [-1, -2]) == [1, 2]",
        "import subprocess as s; p = s.Popen(['sleep', '999'], start_new_session=True); os.killpg(p.pid, 15); assert p.wait() == -15",
        "import subprocess as s; p = s.Popen(['sleep', '998']); s.run(['pkill', '-P', str(os.getpid()), 'sleep'], check=True); p.wait()",
        "assert open('/proc/self/stat').read().split()[0] == str(os.getpid()); open('/proc/meminfo'); open('/proc/mounts')",
        "assert os.access('.', os.W_OK) and not os.access(os.environ['PATH'].split(':')[0], os.W_OK)",
        "a, b = os.openpty(); os.write(b, b'x'); assert os.read(a, 1) == b'x'",
        "c = ctypes.CDLL(None); i = c.shmget(0, 64, 0o600); assert i >= 0 and c.shmctl(i, 0, 0) == 0",
        "assert os.system('bash -c \"cat <(echo x) > /dev/fd/1\" | grep -q x') == 0",
    ]
    .map(String::from);
    for mut world in under_landlock() {
        for (line, result) in lines.iter().zip(python(&mut world, &lines)) {
            assert_eq!(result, "ok", "{line}");
        }
        world.assert_nothing_left();
    }
}

#[test]
fn a_socket_connects_as_it_does_outside() {
    let server = "import select, errno; s = create_server(('127.0.0.1', 0), backlog=0); at = s.getsockname(); c = socket()";
    let lines = [
        // The queue is full, so the second connection is under way until the first is accepted.
        "first = create_connection(at); select.select([s], [], []); c.setblocking(False)\n\
         assert [c.connect_ex(at), c.connect_ex(at)] == [errno.EINPROGRESS, errno.EALREADY]\n\
         s.accept(); select.select([], [c], []); assert c.connect_ex(at) in (0, errno.EISCONN)\n\
         assert s.accept()[1] == c.getsockname()",
        "e = select.epoll(); e.register(c, select.EPOLLOUT); c.connect(at); assert e.poll(9) == [(c.fileno(), select.EPOLLOUT)]",
        "os.chdir(os.environ['TMPDIR']); s = socket(AF_UNIX); s.bind('e'); s.listen(); c = socket(AF_UNIX)\n\
         e = select.epoll(); e.register(c, select.EPOLLOUT); c.connect('e'); assert e.poll(9) == [(c.fileno(), select.EPOLLOUT)]",
        "c.setsockopt(SOL_SOCKET, SO_KEEPALIVE, 1); c.bind(('127.0.0.1', 0)); source = c.getsockname(); d = c.dup(); c.connect(at)\n\
         assert d.getpeername() == at and s.accept()[1] == source and c.getsockopt(SOL_SOCKET, SO_KEEPALIVE)",
        // What is closed is closed, though the warden has had a copy.
        "c.connect(at); c.close(); assert s.accept()[0].recv(1) == b''; s.close(); assert socket().connect_ex(at) == errno.ECONNREFUSED",
        "d = socket(); c.bind(('127.0.0.1', 0)); free = c.getsockname(); c.close(); d.bind(free)",
        "d = c.dup(); c.close(); d.bind(('127.0.0.1', 0)); d.listen(); create_connection(d.getsockname())",
        "c.connect(('0.0.0.0', at[1])); assert c.getpeername() == at",
        "import asyncio as a\n\
         async def greet(r, w): w.write(b'x'); w.close()\n\
         async def ask(at): r, w = await a.open_connection(*at); return await r.read()\n\
         async def burst(): s = await a.start_server(greet, '127.0.0.1', 0); return await a.gather(*[ask(s.sockets[0].getsockname()) for _ in range(115)])\n\
         assert a.run(burst()) == [b'x'] * 115",
    ]
    .map(|line| format!("{server}\n{line}"));
    for mut world in under_landlock() {
        for (line, result) in lines.iter().zip(python(&mut world, &lines)) {
            assert_eq!(result, "ok", "{line}");
        }
    }
}

#[test]
fn a_socket_is_bound_only_by_the_warden_and_is_not_diverted() {
    let lines = [
        // The warden cannot look into such a process, so it lets the call proceed, as it does when
        // a second thread has changed the socket.
        "s = socket(AF_INET6); ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); s.bind(('::', 0, 0, 1))",
        "socket().setsockopt(IPPROTO_IP, IP_OPTIONS, bytes([1] * 4))",
        "socket().setsockopt(IPPROTO_TCP, 30, 1)",
    ]
    .map(String::from);
    for mut world in under_landlock() {
        for (line, result) in lines.iter().zip(python(&mut world, &lines)) {
            let refusals = ["[Errno 13]", "[Errno 92]", "[Errno 97]"];
            assert!(
                refusals.iter().any(|error| result.contains(error)),
                "{line}: {result}"
            );
        }
    }
}

#[test]
fn an_opened_folder_that_holds_a_secret_can_be_searched_and_packed() {
    for mut world in under_landlock() {
        world.write("../lib/a.txt", "text visible\n");
        world.write("../lib/.env", "text canary\n");
        let calls = ["grep -r text ../lib", "tar -C ../lib -c . | tar -xO"].map(shell);
        for result in world.calls("task go --allow-dir ../lib", &calls).1 {
            assert_has(&result, "text visible");
            assert_lacks(&result, "canary");
        }
    }
}

#[test]
fn only_named_hosts_are_reached_until_the_whole_network_is_granted() {
    for mut world in under_landlock() {
        let site =
            |page| StandIn::start(move |_, to| respond(to, 200, "text/plain", page)).unwrap();
        let (listed, other) = (site("listed"), site("other"));
        let curl = |flags: &str, site: &StandIn| {
            shell(&format!("curl -sS {flags} 127.0.0.1:{}", site.port()))
        };
        let calls = [
            curl("", &listed),
            curl("", &other),
            curl("--noproxy '*'", &other),
        ];
        let contract = "requires = ['shell_exec']\nreversible = false\nscope.network";
        let hosts = format!("{contract} = ['127.0.0.1:{}']", listed.port());
        world.capability("named", &hosts);
        let results = world.calls("named --yes", &calls).1;
        assert!(results[0].starts_with("listed"), "{results:?}");
        assert_has(&results[1], "out of reach");
        assert!(other.requests().is_empty());

        world.capability("open", &format!("{contract} = true"));
        assert!(world.calls("open --yes", &calls).1[2].starts_with("other"));
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn agent_programs_reach_their_model_and_the_gate() {
    for (world, backend) in under_landlock()
        .into_iter()
        .zip(["codex", "gemini-cli"].repeat(2))
    {
        let mut world = world.installed();
        world.write("a.py", "answer = 41\n");
        let edit = json!({"path": "a.py", "old": "41", "new": "42"});
        let _model = world.script(vec![call("edit_file", edit), say("Done.")]);
        world.run(&format!("task fix --backend {backend}")).exits(0);
        assert_eq!(world.read("a.py"), "answer = 42\n");
        world.assert_nothing_left();
    }
}
