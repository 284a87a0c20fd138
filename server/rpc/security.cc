#include "server/rpc/security.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <memory>

#include "server/rpc/address.h"

namespace warpfold::rpc {
namespace {

// The first object of its kind in the text, or null.
template <typename T>
auto ReadPem(const std::string& text, T* (*read)(BIO*, T**, pem_password_cb*, void*),
             void (*free)(T*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  // Otherwise OpenSSL would ask the terminal for the password of an encrypted key.
  pem_password_cb* const no_password = [](char*, int, int, void*) { return -1; };
  return std::unique_ptr<T, void (*)(T*)>(read(input.get(), nullptr, no_password, nullptr), free);
}

// Null if there is none.
const char* TlsFault(const Security& security) {
  const auto certificate = ReadPem(security.tls_cert, PEM_read_bio_X509, X509_free);
  if (certificate == nullptr) return "--tls-cert holds no PEM certificate";
  const auto key = ReadPem(security.tls_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (key == nullptr) return "--tls-key holds no unencrypted PEM private key";
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return "--tls-key is not the key of the first certificate in --tls-cert";
  }
  if (!security.tls_client_ca.empty() &&
      ReadPem(security.tls_client_ca, PEM_read_bio_X509, X509_free) == nullptr) {
    return "--tls-client-ca holds no PEM certificate";
  }
  return nullptr;
}

}  // namespace

absl::Status CheckTls(const Security& security) {
  if (security.tls_cert.empty() && security.tls_key.empty() && security.tls_client_ca.empty()) {
    return absl::OkStatus();
  }
  if (security.tls_cert.empty() || security.tls_key.empty()) {
    return absl::InvalidArgumentError("TLS needs both --tls-cert and --tls-key");
  }
  const char* const fault = TlsFault(security);
  ERR_clear_error();
  return fault == nullptr ? absl::OkStatus() : absl::InvalidArgumentError(fault);
}

absl::Status CheckExposure(std::span<const std::string> addresses, const Security& security) {
  const auto exposed = std::ranges::find_if_not(addresses, IsLocal);
  if (exposed == addresses.end() || security.allow_anonymous || !security.tokens.empty() ||
      !security.tls_client_ca.empty()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(fmt::format(
      "{} is beyond loopback and has no authentication, so anyone who can reach it could read and "
      "delete every array. Set --token-file or --tls-client-ca, or else --allow-anonymous",
      *exposed));
}

std::string ExposureWarning(const std::string& address, const Security& security) {
  if (IsLocal(address) || !security.tls_client_ca.empty()) return "";
  if (security.tokens.empty()) {
    return fmt::format(
        "{} is beyond loopback and has no authentication: anyone who can reach it can use this "
        "server. Set --token-file or --tls-client-ca",
        address);
  }
  if (!security.tls_cert.empty()) return "";
  return fmt::format(
      "{} is beyond loopback and has no TLS: tokens cross the network in the clear. Set --tls-cert "
      "and --tls-key",
      address);
}

}  // namespace warpfold::rpc
