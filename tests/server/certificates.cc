#include "tests/server/certificates.h"

#include <openssl/bio.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <stdexcept>

namespace warpfold::test {
namespace {

constexpr int kDaySeconds = 24 * 60 * 60;

void Check(int result) {
  if (result <= 0) throw std::runtime_error("OpenSSL could not make a certificate");
}

template <typename T, typename Free>
std::unique_ptr<T, Free> Own(T* object, Free free) {
  Check(object != nullptr ? 1 : 0);
  return {object, free};
}

auto Reader(const std::string& text) { return Own(BIO_new_mem_buf(text.c_str(), -1), BIO_free); }

template <typename Write>
std::string ToPem(Write write) {
  const auto memory = Own(BIO_new(BIO_s_mem()), BIO_free);
  Check(write(memory.get()));
  std::string text(BIO_ctrl_pending(memory.get()), '\0');
  Check(BIO_read(memory.get(), text.data(), static_cast<int>(text.size())));
  return text;
}

// With no issuer, it signs itself.
Identity Make(X509* issuer, EVP_PKEY* issuer_key, int extension_id, const std::string& value) {
  static std::atomic<int64_t> count = 0;
  const int64_t serial = ++count;
  const std::string name = "Warpfold test " + std::to_string(serial);
  const auto key = Own(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const auto owned = Own(X509_new(), X509_free);
  X509* const made = owned.get();

  Check(X509_set_version(made, X509_VERSION_3));
  Check(ASN1_INTEGER_set_int64(X509_get_serialNumber(made), serial));
  X509_gmtime_adj(X509_getm_notBefore(made), -kDaySeconds);
  X509_gmtime_adj(X509_getm_notAfter(made), kDaySeconds);
  Check(X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                   reinterpret_cast<const uint8_t*>(name.c_str()), -1, -1, 0));
  Check(X509_set_issuer_name(made, X509_get_subject_name(issuer != nullptr ? issuer : made)));
  Check(X509_set_pubkey(made, key.get()));
  const auto extension =
      Own(X509V3_EXT_conf_nid(nullptr, nullptr, extension_id, value.c_str()), X509_EXTENSION_free);
  Check(X509_add_ext(made, extension.get(), -1));
  Check(X509_sign(made, issuer != nullptr ? issuer_key : key.get(), EVP_sha256()));

  return {.certificate = ToPem([&](BIO* out) { return PEM_write_bio_X509(out, made); }),
          .key = ToPem([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

}  // namespace

CertificateAuthority::CertificateAuthority()
    : self_(Make(nullptr, nullptr, NID_basic_constraints, "critical,CA:TRUE")) {}

Identity CertificateAuthority::Issue(const std::string& names) const {
  const auto issuer =
      Own(PEM_read_bio_X509(Reader(self_.certificate).get(), nullptr, nullptr, nullptr), X509_free);
  const auto key = Own(PEM_read_bio_PrivateKey(Reader(self_.key).get(), nullptr, nullptr, nullptr),
                       EVP_PKEY_free);
  return Make(issuer.get(), key.get(), NID_subject_alt_name, names);
}

}  // namespace warpfold::test
