# Built into tax-service. A file of this name in the working directory goes over it, key by key.
port: 8080
taxCalculator:
  baseUrl: http://localhost:5001/tax-calculator
  cacheTtl: 1h # 0s turns the cache and its fallback off
includeTaxYear: false # with no year in a request: true uses defaultYear, false the API's own choice
defaultYear: 2022
circuitBreakerEnabled: true
circuitBreaker:
  requestThreshold: 5 # fetches needed before it can open
  failureRatio: 0.5
  timeout: 60 # seconds open
  maxHalfOpenReqs: 3
logging:
  enabled: true
  level: INFO
