//! TLS, with the certificates that clouds really have.

use anyhow::{Result, ensure};

use lab::{Agent, Process};

use super::RouteChangeFixture;

/// No certificate names this address.
const REMOTE: &str = "ssl:198.19.240.1:6641";

/// Each of the directories `pki` and `v1` gets an authority, and a key and certificate for either side.
const MAKE_CERTIFICATES: &str = r#"
mkdir /tmp/pki /tmp/v1 /tmp/agent
cd /tmp/pki
pki="ovs-pki --dir=/tmp/pki/authorities --log=/tmp/pki/log --batch"
$pki init
cp authorities/switchca/cacert.pem ca-cert.pem
for side in server client; do $pki req+sign $side switch; done
cd /tmp/v1
new() {
    name=$1; shift
    openssl req -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -x509v1 \
        -subj /CN=$name -keyout $name-privkey.pem -out $name-cert.pem "$@"
}
new ca
for side in server client; do new $side -CA ca-cert.pem -CAkey ca-privkey.pem; done
"#;

pub fn certificates_are_checked_and_can_be_rotated(fixture: &RouteChangeFixture) -> Result<()> {
    let (leaf, node) = (&fixture.lab.leaf, fixture.node);
    leaf.sh(MAKE_CERTIFICATES)?;
    let text = leaf.sh("openssl x509 -noout -text -in /tmp/v1/server-cert.pem")?;
    ensure!(text.contains("Version: 1 "), "not a v1 certificate:\n{text}");
    let give_agent = |set: &str| node.sh(&format!("cp /tmp/{set}/c*.pem /tmp/agent"));

    give_agent("pki")?;
    serve(fixture, "pki", "pki")?;
    node.start_agent(
        &(fixture.agent.set_in("ovn", "ovn_nb_connection", REMOTE))
            .set_in("ovn", "ovn_nb_private_key", "/tmp/agent/client-privkey.pem")
            .set_in("ovn", "ovn_nb_certificate", "/tmp/agent/client-cert.pem")
            .set_in("ovn", "ovn_nb_ca_cert", "/tmp/agent/ca-cert.pem"),
    )?;
    fixture.change()?;
    fixture.expect_current()?;

    // This server would let the agent in, so only the agent's own check keeps them apart.
    fixture.set_checkpoint()?;
    serve(fixture, "v1", "pki")?;
    fixture.change()?;
    fixture.expect_error("tls_failed", "/tmp/agent/ca-cert.pem")?;
    fixture.expect_behind()?;

    // All three files must be read again for this server.
    serve(fixture, "v1", "v1")?;
    fixture.recovers("the files were replaced", || give_agent("v1").map(drop))
}

/// Follows [`certificates_are_checked_and_can_be_rotated`], whose files it uses.
pub fn a_host_name_is_sent_as_sni(fixture: &RouteChangeFixture) -> Result<()> {
    let command = ["socat", "TCP-LISTEN:16641,fork", "TCP:198.19.240.1:6641"];
    let proxy = Process::new(fixture.node, "proxy", command);
    proxy.start()?;
    fixture.lab.leaf.sh("ovs-appctl -t /run/ovn/ovnnb_db.ctl vlog/set stream_ssl:dbg")?;
    let config = fixture.node.read(Agent::CONFIG)?.replace(REMOTE, "ssl:localhost:16641");
    fixture.node.start_agent(&fixture.agent.with_file(config))?;
    fixture.change()?;
    fixture.expect_current()?;
    fixture.lab.central.nb.server.expect_logged("indicated server name localhost").map(drop)
}

/// Restarts the server with the certificate of one set, trusting the authority of another.
fn serve(fixture: &RouteChangeFixture, identity: &str, trusted: &str) -> Result<()> {
    let command = format!(
        "ovsdb-server /run/ovn/ovnnb_db.db --unixctl=/run/ovn/ovnnb_db.ctl \
         --remote=punix:/run/ovn/ovnnb_db.sock --remote=pssl:6641 \
         --private-key=/tmp/{identity}/server-privkey.pem \
         --certificate=/tmp/{identity}/server-cert.pem --ca-cert=/tmp/{trusted}/ca-cert.pem"
    );
    let server = &fixture.lab.central.nb.server;
    server.set_command(command.split(' ').map(String::from).collect());
    server.restart()
}
