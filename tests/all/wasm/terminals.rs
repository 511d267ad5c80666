//! Programs on pseudo-terminals. Linux prints the same for each block.

use super::python_prints;

#[tokio::test]
async fn a_terminal_has_a_name_settings_and_a_size() {
    let code = r"
        import os, termios, tty
        master, slave = os.openpty()
        print(os.isatty(slave), os.ttyname(slave).startswith('/dev/pts/'))
        termios.tcsetwinsize(master, (30, 100))
        print(tuple(os.get_terminal_size(slave)))
        os.write(master, b'ab\x7fc\r')
        print(os.read(slave, 99), open(master, 'rb', closefd=False).readline())
        tty.setraw(slave)
        os.write(master, b'\x03')
        print(os.read(slave, 99))
        settings = termios.tcgetattr(slave)
        settings[6][termios.VMIN], settings[6][termios.VTIME] = 0, 1
        termios.tcsetattr(slave, termios.TCSANOW, settings)
        print(os.read(slave, 99))
    ";
    let expected = r"
        True True
        (100, 30)
        b'ac\n' b'ab\x08 \x08c\r\n'
        b'\x03'
        b''
    ";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn a_spawned_command_writes_to_a_terminal() {
    let code = "
        import pty
        print(pty.spawn(['bash', '-c', 'test -t 1 && echo terminal; exit 3']) >> 8)
    ";
    python_prints(code, "terminal\r\n3\n").await;
}

#[tokio::test]
async fn a_password_is_not_echoed_and_ctrl_c_interrupts() {
    let code = r"
        import getpass, os, pty, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        child, master = pty.fork()
        if child == 0:
            try:
                print(len(getpass.getpass('Key: ')), flush=True)
                while True:
                    time.sleep(0.01)
            except KeyboardInterrupt:
                os._exit(7)
        screen = open(master, 'rb')
        print(screen.read(5))
        os.write(master, b'secret\n')
        print(screen.readline(), screen.readline())
        os.write(master, b'\x03')
        print(os.waitpid(child, 0)[1] >> 8)
    ";
    python_prints(code, "b'Key: '\nb'\\r\\n' b'6\\r\\n'\n7\n").await;
}

#[tokio::test]
async fn an_interactive_shell_can_be_driven() {
    let code = r"
        import os, pty
        child, master = pty.fork()
        if child == 0:
            os.execve('/bin/bash', ['bash', '--norc', '--noediting', '-i'], {'PS1': 'ready>', 'HISTFILE': ''})

        def until_prompt():
            screen = b''
            while not screen.endswith(b'ready>'):
                screen += os.read(master, 99)
            return screen

        until_prompt()
        os.write(master, b'echo $((6 * 7)) | cat\n')
        print(until_prompt())
        os.write(master, b'exit 5\n')
        print(os.waitpid(child, 0)[1] >> 8)
    ";
    python_prints(code, "b'echo $((6 * 7)) | cat\\r\\n42\\r\\nready>'\n5\n").await;
}
