// Certificates for tests, made at run time so that none expires and no key is in the repository.

#ifndef WARPFOLD_TESTS_SERVER_CERTIFICATES_H_
#define WARPFOLD_TESTS_SERVER_CERTIFICATES_H_

#include <string>

namespace warpfold::test {

// Both are PEM text.
struct Identity {
  std::string certificate;
  std::string key;
};

// A new self-signed authority, good for a day. Its functions throw if OpenSSL fails.
class CertificateAuthority {
 public:
  CertificateAuthority();

  // In PEM.
  const std::string& certificate() const { return self_.certificate; }

  // For a server or a client. `names` are its subject alternative names, in OpenSSL's syntax.
  Identity Issue(const std::string& names = "DNS:localhost,IP:127.0.0.1") const;

 private:
  Identity self_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_SERVER_CERTIFICATES_H_
