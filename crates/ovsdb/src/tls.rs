//! TLS as Open vSwitch does it: the chain is checked against one CA file, and the name is not.

use std::{fs, path::Path};

use openssl::{
    asn1::Asn1Time,
    pkey::PKey,
    ssl::{HandshakeError, Ssl, SslContext, SslMethod, SslStream, SslVerifyMode, SslVersion},
    x509::{X509, X509VerifyResult},
};
use socket2::Socket;

use crate::{TlsFiles, failure::Failure};

type Cause = Box<dyn std::error::Error>;

/// `server_name` is sent as SNI, by which a TLS proxy selects its backend.
pub(crate) fn handshake(
    files: &TlsFiles,
    server_name: Option<&str>,
    socket: Socket,
) -> Result<SslStream<Socket>, Failure> {
    let context = context(files)?;
    let mut ssl = Ssl::new(&context)?;
    if let Some(name) = server_name {
        ssl.set_hostname(name)?;
    }
    ssl.connect(socket).map_err(|error| match error {
        HandshakeError::SetupFailure(errors) => errors.into(),
        HandshakeError::WouldBlock(_) => Failure::Tls("the handshake timed out".into()),
        HandshakeError::Failure(stream) => Failure::Tls(match stream.ssl().verify_result() {
            X509VerifyResult::OK => stream.error().to_string(),
            reason => format!(
                "the server's certificate does not verify against {:?}: {reason}",
                files.ca_cert
            ),
        }),
    })
}

/// Loads the files as a connection would. Returns the days for which our certificate and the
/// authority are still valid, below zero for one that has expired or is not valid yet.
pub fn read_validity_days(files: &TlsFiles) -> Result<[(&Path, i32); 2], String> {
    let inspect = || -> Result<_, Failure> {
        context(files)?;
        let (mut own, mut authority) = (0, 0);
        // A chain is as good as its worst member, and a bundle of authorities as its best.
        with_file(&files.certificate, |pem| {
            own = days_left(pem)?.into_iter().min().unwrap_or_default();
            Ok(())
        })?;
        with_file(&files.ca_cert, |pem| {
            authority = days_left(pem)?.into_iter().max().unwrap_or_default();
            Ok(())
        })?;
        Ok([(&*files.certificate, own), (&*files.ca_cert, authority)])
    };
    inspect().map_err(|failure| failure.to_string())
}

fn days_left(pem: &[u8]) -> Result<Vec<i32>, Cause> {
    let now = Asn1Time::days_from_now(0)?;
    let left = |certificate: X509| {
        let is_valid = certificate.not_before() <= now && now <= certificate.not_after();
        Ok(if is_valid { now.diff(certificate.not_after())?.days } else { -1 })
    };
    certificates(pem)?.into_iter().map(left).collect()
}

/// Not `SslConnector`, which would also trust the system's roots.
fn context(files: &TlsFiles) -> Result<SslContext, Failure> {
    let mut context = SslContext::builder(SslMethod::tls_client())?;
    context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    context.set_verify(SslVerifyMode::PEER);
    // Otherwise each record costs two reads.
    context.set_read_ahead(true);
    with_file(&files.ca_cert, |pem| {
        for authority in certificates(pem)? {
            context.cert_store_mut().add_cert(authority)?;
        }
        Ok(())
    })?;
    with_file(&files.certificate, |pem| {
        for (at, certificate) in certificates(pem)?.into_iter().enumerate() {
            match at {
                0 => context.set_certificate(&certificate)?,
                _ => context.add_extra_chain_cert(certificate)?,
            }
        }
        Ok(())
    })?;
    with_file(&files.private_key, |pem| {
        // With no passphrase at all, OpenSSL would ask the terminal for one.
        let key = PKey::private_key_from_pem_passphrase(pem, b"")?;
        context.set_private_key(&key)?;
        Ok(context.check_private_key()?)
    })?;
    Ok(context.build())
}

fn certificates(pem: &[u8]) -> Result<Vec<X509>, Cause> {
    let certificates = X509::stack_from_pem(pem)?;
    if certificates.is_empty() {
        return Err("it holds no PEM certificate".into());
    }
    Ok(certificates)
}

fn with_file(path: &Path, take: impl FnOnce(&[u8]) -> Result<(), Cause>) -> Result<(), Failure> {
    fs::read(path)
        .map_err(Cause::from)
        .and_then(|pem| take(&pem))
        .map_err(|cause| Failure::TlsFile { path: path.to_owned(), cause: cause.to_string() })
}
