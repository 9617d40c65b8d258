# The tax API's own image in place of the sandbox's copy of it.
services:
  tax-api:
    image: ${TAX_API_IMAGE:-ptsdocker16/interview-test-server}
    restart: unless-stopped

  tax-service: &tax
    environment:
      TAXAPP_TAXCALCULATOR_BASEURL: http://tax-api:5001/tax-calculator
    depends_on: [tax-api]

  tax-service-prod: *tax
